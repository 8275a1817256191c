package spec

// #Origin says where a figure is from: measured by goccl's benchmarks, or
// nominal (a data sheet, or a choice that no measurement backs).
#Origin: "measured" | "nominal"

#Figure: {
	value!:  int & >0
	origin!: #Origin
}

// #Range gives a protocol the calls of from <= bytes < below. A link's ranges
// cover all sizes, so only the last has no end.
#Range: {
	protocol!: or([for name, _ in protocols {name}])
	from!:  int & >=0
	below?: int & >from
	origin!: #Origin
}

// #Link is a kind of path between two ranks.
#Link: {
	#Member
	// latency is in nanoseconds, one way.
	latency!: #Figure
	// bandwidth is in bytes per second, one way.
	bandwidth!: #Figure
	// chunk is the most bytes that one message carries.
	chunk!: #Figure
	ranges!: [#Range, ...#Range]
}

links: [string]: #Link
