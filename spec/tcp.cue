package spec

links: tcp: {
	number: 6, goName: "TCP"
	description: "TCP between hosts; the bandwidth counts only where a NIC does not give its speed"
	latency: {value: 10K, origin: "nominal"}
	bandwidth: {value: 1.25G, origin: "nominal"}
	chunk: {value: 256Ki, origin: "nominal"}
	ranges: [{protocol: "Simple", from: 0, origin: "nominal"}]
}

thresholds: {
	"coalesce-below": {
		number: 30, goName: "CoalesceBelow", value: 8Ki, unit: "bytes", origin: "nominal"
		description: "below this size, a TCP message is copied, so that it can share a system call with others"
	}
	stripe: {
		number: 31, goName: "Stripe", value: 32Ki, unit: "bytes", origin: "nominal"
		description: "the least that one socket carries of a message that is spread over several"
	}
	"lane-bytes": {
		number: 36, goName: "LaneBytes", value: 4Ki, unit: "bytes", origin: "nominal"
		description: "a small hierarchical all-reduce uses one rank of each host to talk across for each so many bytes"
	}
	"dial-stagger": {
		number: 32, goName: "DialStagger", value: 50M, unit: "nanoseconds", origin: "nominal"
		description: "how long one of a peer's addresses may be silent before the next is tried as well"
	}
	"dial-time": {
		number: 33, goName: "DialTime", value: 10G, unit: "nanoseconds", origin: "nominal"
		description: "how long an address may be silent in all, and how long a caller has to prove the secret"
	}
	"unproven-connections": {
		number: 37, goName: "UnprovenConnections", value: 128, unit: "connections", origin: "nominal"
		description: "the most callers that a port holds before they have proved the secret"
	}
	"handshake-time": {
		number: 38, goName: "HandshakeTime", value: 250M, unit: "nanoseconds", origin: "nominal"
		description: "how long such a caller is kept, at least, before it must make room for the next"
	}
	"job-ranks": {
		number: 34, goName: "JobRanks", value: 64Ki, unit: "ranks", origin: "nominal"
		description: "the most ranks of one init"
	}
	"table-fanout": {
		number: 35, goName: "TableFanout", value: 32, unit: "ranks", origin: "nominal"
		description: "how many ranks the rendezvous, and then each of them, hands the table of addresses to"
	}
}
