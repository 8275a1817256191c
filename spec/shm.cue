package spec

links: shm: {
	number: 0, goName: "SHM"
	description: "shared memory between ranks on one host"
	latency: {value: 200, origin: "nominal"}
	bandwidth: {value: 10G, origin: "nominal"}
	chunk: {value: 64Ki, origin: "nominal"}
	ranges: [
		{protocol: "LL", from: 0, below: 64, origin: "nominal"},
		{protocol: "LL128", from: 64, below: 1Ki, origin: "nominal"},
		{protocol: "Simple", from: 1Ki, origin: "nominal"},
	]
}

// #Threshold is a figure that steers the data path or the way a rank waits.
#Threshold: {
	#Member
	#Figure
	unit!: "bytes" | "slots" | "nanoseconds"
}

thresholds: [string]: #Threshold
thresholds: {
	depth: {
		number: 0, goName: "Depth", value: 4, unit: "slots", origin: "nominal"
		description: "messages that one rank can send another before it must wait; a power of two"
	}
	"low-latency-chunk": {
		number: 1, goName: "LowLatencyChunk", value: 4Ki, unit: "bytes", origin: "nominal"
		description: "the most that one LL or LL128 message carries"
	}
	"swap-span": {
		number: 8, goName: "SwapSpan", value: 256Ki, unit: "bytes", origin: "nominal"
		description: "what a rank's swapped messages to all its peers carry together, if that is more than a chunk each"
	}
	"one-shot-limit": {
		number: 2, goName: "OneShotLimit", value: 32Ki, unit: "bytes", origin: "nominal"
		description: "one-shot is chosen while a rank sends at most this much in all"
	}
	"direct-from": {
		number: 3, goName: "DirectFrom", value: 256Ki, unit: "bytes", origin: "nominal"
		description: "from this size, ranks whose buffers all come from Alloc use them without a copy"
	}
	"stream-from": {
		number: 4, goName: "StreamFrom", value: 8Mi, unit: "bytes", origin: "nominal"
		description: "from this size, results are written with non-temporal stores"
	}
	"spin-time": {
		number: 5, goName: "SpinTime", value: 20K, unit: "nanoseconds", origin: "nominal"
		description: "how long a waiting rank spins, if every rank has a core"
	}
	"yield-time": {
		number: 6, goName: "YieldTime", value: 200K, unit: "nanoseconds", origin: "nominal"
		description: "how long a waiting rank then yields its core, before it sleeps"
	}
	"compare-time": {
		number: 7, goName: "CompareTime", value: 100M, unit: "nanoseconds", origin: "nominal"
		description: "how long a rank waits before it compares its call with the others'"
	}
}
