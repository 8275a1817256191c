package spec

links: shm: {
	number: 0, goName: "SHM", mustAgree: true
	description: "shared memory between ranks on one host"
	latency: {value: 200, origin: "measured"}
	// Bytes read plus bytes written by one core, as cost estimates count them.
	bandwidth: {value: 110G, origin: "measured"}
	chunk: {value: 64Ki, origin: "measured"}
	ranges: [
		{protocol: "LL", from: 0, below: 33, origin: "nominal"},
		{protocol: "Simple", from: 33, origin: "measured"},
	]
}

thresholds: {
	depth: {
		goName: "Depth", value: 4, unit: "slots", origin: "nominal", mustAgree: true
		description: "how many messages one rank can send another before it must wait; a power of two"
	}
	"low-latency-chunk": {
		goName: "LowLatencyChunk", value: 4Ki, unit: "bytes", origin: "nominal", mustAgree: true
		description: "the most that one LL or LL128 message carries"
	}
	"ping-pong-bytes": {
		goName: "PingPongBytes", value: 256Ki, unit: "bytes", origin: "measured", mustAgree: true
		description: "the total size of a rank's buffers for messages that it and a local peer send in turns; each peer gets at least one chunk"
	}
	"ring-buffer-bytes": {
		goName: "RingBufferBytes", value: 1Mi, unit: "bytes", origin: "measured", mustAgree: true
		description: "the size that a rank's ring buffers for one-way messages have together on each channel, if GOCCL_BUFFSIZE has room to spare"
	}
	"multicast-ranks": {
		goName: "MulticastRanks", value: 8, unit: "ranks", origin: "measured", mustAgree: true
		description: "from this many ranks, an all-gather writes each block once for all local peers, and not once for each"
	}
	"adapt-stores-from": {
		goName: "AdaptStoresFrom", value: 4Ki, unit: "bytes", origin: "measured", mustAgree: true
		description: "from this size, a message that goes one way gets ordinary or non-temporal stores, whichever are written and read faster"
	}
	"stream-cells-from": {
		goName: "StreamCellsFrom", value: 40Ki, unit: "bytes", origin: "measured"
		description: "from this size, a piece of a send gets non-temporal stores in place of a cell, where those are faster than ordinary ones"
	}
	"message-trial-period": {
		goName: "MessageTrialPeriod", value: 1024, unit: "segments", origin: "nominal"
		description: "how often a few such messages get the other kind of store, as a trial"
	}
	"store-trial-period": {
		goName: "StoreTrialPeriod", value: 1500, unit: "segments", origin: "nominal"
		description: "how often a rank times ordinary and non-temporal stores again, to keep the faster for results in a peer's buffer"
	}
	"slot-string-move-from": {
		goName: "SlotStringMoveFrom", value: 512, unit: "bytes", origin: "nominal"
		description: "from this size, a message is copied into shared memory by a string move (rep movsb)"
	}
	"string-move-from": {
		goName: "StringMoveFrom", value: 16Ki, unit: "bytes", origin: "nominal"
		description: "from this size, all other copies into or out of a message use a string move too"
	}
}
