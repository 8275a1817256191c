package spec

links: shm: {
	number: 0, goName: "SHM"
	description: "shared memory between ranks on one host"
	latency: {value: 200, origin: "measured"}
	// Bytes read plus bytes written by one core, as cost estimates count them.
	bandwidth: {value: 110G, origin: "measured"}
	chunk: {value: 64Ki, origin: "measured"}
	ranges: [
		{protocol: "LL", from: 0, below: 33, origin: "nominal"},
		{protocol: "LL128", from: 33, below: 57, origin: "nominal"},
		{protocol: "Simple", from: 57, origin: "measured"},
	]
}

// #Threshold is a figure that steers the data path or the way a rank waits.
#Threshold: {
	#Member
	#Figure
	unit!: "bytes" | "bytes per second" | "blocks" | "slots" | "segments" | "ranks" | "connections" | "tries" | "nanoseconds"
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
		number: 8, goName: "SwapSpan", value: 256Ki, unit: "bytes", origin: "measured"
		description: "what a rank's swapped messages to all its peers carry together, if that is more than a chunk each"
	}
	"ring-span": {
		number: 27, goName: "RingSpan", value: 1Mi, unit: "bytes", origin: "measured"
		description: "what the one-way messages of long calls to one rank go round in, if that leaves each sender more than its slots"
	}
	"steer-period": {
		number: 29, goName: "SteerPeriod", value: 1500, unit: "segments", origin: "nominal"
		description: "how often a rank tries again whether long one-way messages, or results for a peer's buffer, go faster through the cache or past it"
	}
	"message-cost": {
		number: 2, goName: "MessageCost", value: 30, unit: "nanoseconds", origin: "nominal"
		description: "the work of sending one message and receiving one, in cost estimates"
	}
	"network-message-cost": {
		number: 13, goName: "NetworkMessageCost", value: 2K, unit: "nanoseconds", origin: "nominal"
		description: "message-cost between hosts"
	}
	"host-ranks": {
		number: 14, goName: "HostRanks", value: 1024, unit: "ranks", origin: "nominal"
		description: "the most ranks on one host, each of which has a connection and queues for every other"
	}
	"turn-time": {
		number: 9, goName: "TurnTime", value: 1K, unit: "nanoseconds", origin: "nominal"
		description: "what each other rank on a core adds to a message's latency, in cost estimates"
	}
	"fuse-limit": {
		number: 10, goName: "FuseLimit", value: 8Ki, unit: "bytes", origin: "nominal"
		description: "the largest all-reduce that a group fuses with its neighbours"
	}
	"fuse-span": {
		number: 11, goName: "FuseSpan", value: 128Ki, unit: "bytes", origin: "nominal"
		description: "the most that one fused all-reduce carries"
	}
	"compress-from": {
		number: 12, goName: "CompressFrom", value: 256Ki, unit: "bytes", origin: "nominal"
		description: "from this size, an all-reduce across hosts is compressed if a parameter asks for it"
	}
	"direct-from": {
		number: 3, goName: "DirectFrom", value: 256Ki, unit: "bytes", origin: "measured"
		description: "from this size, ranks whose buffers all come from Alloc use them without a copy"
	}
	"prefetch-from": {
		number: 15, goName: "PrefetchFrom", value: 8Ki, unit: "bytes", origin: "nominal"
		description: "from this size of a chunk, kernels prefetch their sources"
	}
	"overwrite-from": {
		number: 16, goName: "OverwriteFrom", value: 512, unit: "bytes", origin: "nominal"
		description: "from this size, a message is copied into its slot by a string move"
	}
	"string-move-from": {
		number: 17, goName: "StringMoveFrom", value: 16Ki, unit: "bytes", origin: "nominal"
		description: "from this size, so is any other copy into or out of a message"
	}
	"pipeline-chunk": {
		number: 18, goName: "PipelineChunk", value: 16Ki, unit: "bytes", origin: "nominal"
		description: "the least that a collective's one-way messages are cut down to, so that its sender and receiver copy at once"
	}
	"pipeline-segments": {
		number: 19, goName: "PipelineSegments", value: 8, unit: "segments", origin: "nominal"
		description: "what a one-way call is cut into, unless that makes them shorter than pipeline-chunk"
	}
	"direct-chunk": {
		number: 20, goName: "DirectChunk", value: 256Ki, unit: "bytes", origin: "nominal"
		description: "the most that a rank moves in its peers' buffers between two looks at their health"
	}
	bundle: {
		number: 21, goName: "Bundle", value: 128, unit: "blocks", origin: "nominal"
		description: "the most in one message of Bruck's all-gather or reduce-scatter, on several hosts"
	}
	"most-peers": {
		number: 22, goName: "MostPeers", value: 16, unit: "ranks", origin: "nominal"
		description: "an algorithm that connects a rank to all others is chosen only if that takes at most so many TCP peers, except in all-to-all"
	}
	"socket-bandwidth": {
		number: 23, goName: "SocketBandwidth", value: 6G, unit: "bytes per second", origin: "nominal"
		description: "what one core copies into or out of a socket, in cost estimates"
	}
	"write-overhead": {
		number: 26, goName: "WriteOverhead", value: 128, unit: "bytes", origin: "nominal"
		description: "what the headers of a small message and of its packet add on the wire, in cost estimates"
	}
	"memory-bandwidth": {
		number: 24, goName: "MemoryBandwidth", value: 200G, unit: "bytes per second", origin: "nominal"
		description: "what the ranks of one NUMA node read and write together, in the simulator"
	}
	"node-bandwidth": {
		number: 25, goName: "NodeBandwidth", value: 40G, unit: "bytes per second", origin: "nominal"
		description: "what one NUMA node takes from the others, in the simulator"
	}
	"domain-bandwidth": {
		number: 28, goName: "DomainBandwidth", value: 30G, unit: "bytes per second", origin: "nominal"
		description: "what one core takes from behind another last-level cache or NUMA node, in cost estimates"
	}
	"stream-from": {
		number: 4, goName: "StreamFrom", value: 8Mi, unit: "bytes", origin: "measured"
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
