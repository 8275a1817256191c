package spec

// #Threshold is a built-in size, count or time. The files on each subject add their own.
#Threshold: {
	#Quantity
	// goName is the constant's name in Go.
	goName!: =~"^[A-Z][A-Za-z0-9]*$"
	unit!:   "bytes" | "bytes per second" | "blocks" | "slots" | "segments" | "ranks" | "threads" | "connections" | "tries" | "nanoseconds"
	// mustAgree is true if builds with different values could not work together,
	// because they would choose different algorithms or lay out messages differently.
	// Init compares only these thresholds.
	mustAgree:    bool | *false
	description!: string & !=""
}

thresholds: [string]: #Threshold

// The size of a job.
thresholds: {
	"job-ranks": {
		goName: "JobRanks", value: 64Ki, unit: "ranks", origin: "nominal"
		description: "the most ranks in one job"
	}
	"host-ranks": {
		goName: "HostRanks", value: 1024, unit: "ranks", origin: "nominal"
		description: "the most ranks on one host, where each has a connection and queues for every other"
	}
	"cudaipc-ranks": {
		goName: "CUDAIPCRanks", value: 64, unit: "ranks", origin: "nominal"
		description: "the most ranks of a cudaipc communicator, whose kernels take an address for each"
	}
}

// How calls are fused, segmented and copied.
thresholds: {
	"fuse-limit": {
		goName: "FuseLimit", value: 8Ki, unit: "bytes", origin: "nominal", mustAgree: true
		description: "the largest all-reduce that a group fuses into one call with the all-reduces next to it"
	}
	"fuse-total": {
		goName: "FuseTotal", value: 128Ki, unit: "bytes", origin: "nominal", mustAgree: true
		description: "the largest total size of the all-reduces that are fused into one call"
	}
	"compress-from": {
		goName: "CompressFrom", value: 256Ki, unit: "bytes", origin: "nominal", mustAgree: true
		description: "from this size, an all-reduce across hosts is compressed if GOCCL_COMPRESS_FLOAT32 or GOCCL_COMPRESS_16BIT is set"
	}
	"share-factors-from": {
		goName: "ShareFactorsFrom", value: 64Ki, unit: "bytes", origin: "measured", mustAgree: true
		description: "from this size, the ranks of a scaled float16 or float8 call exchange their factors, and so need not send float32"
	}
	"direct-from": {
		goName: "DirectFrom", value: 256Ki, unit: "bytes", origin: "measured"
		description: "from this size, a collective on one host works directly on the ranks' buffers if they all come from Alloc"
	}
	"direct-chunk": {
		goName: "DirectChunk", value: 256Ki, unit: "bytes", origin: "nominal", mustAgree: true
		description: "the most that a rank moves in its peers' Alloc buffers between two checks that none has failed"
	}
	"pipeline-segments": {
		goName: "PipelineSegments", value: 8, unit: "segments", origin: "nominal", mustAgree: true
		description: "how many segments a scan or a call with a root is divided into, so that its senders and receivers copy at the same time"
	}
	"pipeline-chunk": {
		goName: "PipelineChunk", value: 16Ki, unit: "bytes", origin: "nominal", mustAgree: true
		description: "the smallest message that results from dividing a scan or a call with a root into segments"
	}
	"bruck-blocks": {
		goName: "BruckBlocks", value: 128, unit: "blocks", origin: "nominal", mustAgree: true
		description: "the most blocks in one message of Bruck's all-gather or reduce-scatter on several hosts"
	}
	"channel-bytes": {
		goName: "ChannelBytes", value: 4Ki, unit: "bytes", origin: "nominal", mustAgree: true
		description: "a small hierarchical all-reduce uses one channel between hosts per this many bytes"
	}
	"prefetch-from": {
		goName: "PrefetchFrom", value: 8Ki, unit: "bytes", origin: "nominal"
		description: "from this size of a chunk, kernels prefetch their sources"
	}
	"stream-from": {
		goName: "StreamFrom", value: 8Mi, unit: "bytes", origin: "measured"
		description: "from this size, results are written with non-temporal stores"
	}
}

// How a large call uses several cores.
thresholds: {
	"threads-from": {
		goName: "ThreadsFrom", value: 1Mi, unit: "bytes", origin: "nominal"
		description: "from this size, a call uses the cores that its rank has to itself"
	}
	"thread-bytes": {
		goName: "ThreadBytes", value: 16Ki, unit: "bytes", origin: "nominal"
		description: "the smallest part of a copy or a reduction that gets a thread of its own"
	}
	"max-threads": {
		goName: "MaxThreads", value: 16, unit: "threads", origin: "nominal"
		description: "the most threads that one call uses"
	}
	"helper-idle-time": {
		goName: "HelperIdleTime", value: 100K, unit: "nanoseconds", origin: "nominal"
		description: "how long the further threads of a large call spin for more work before they end"
	}
}

// Sends and receives.
thresholds: {
	"eager-limit": {
		goName: "EagerLimit", value: 256Ki, unit: "bytes", origin: "nominal"
		description: "the longest message that is sent before its receive has been posted; a longer one waits at its sender"
	}
	"send-piece": {
		goName: "SendPiece", value: 24Ki, unit: "bytes", origin: "measured", mustAgree: true
		description: "the smallest piece that results from dividing a message within a host, so that its sender and its receiver copy at the same time"
	}
	"unexpected-time": {
		goName: "UnexpectedTime", value: 1G, unit: "nanoseconds", origin: "nominal"
		description: "how long a receive waits for the program to make room, once unreceived messages fill GOCCL_UNEXPECTED_MAX"
	}
	"matched-grace": {
		goName: "MatchedGrace", value: 1G, unit: "nanoseconds", origin: "nominal"
		description: "how long a receive whose context has ended waits for the next piece of a message that it has begun to take"
	}
}

// How a rank waits for its peers.
thresholds: {
	"spin-time": {
		goName: "SpinTime", value: 20K, unit: "nanoseconds", origin: "nominal"
		description: "how long a waiting rank spins, if every rank has a core"
	}
	"yield-time": {
		goName: "YieldTime", value: 200K, unit: "nanoseconds", origin: "nominal"
		description: "how long a waiting rank yields its core after spinning, before it sleeps"
	}
	"takeover-time": {
		goName: "TakeoverTime", value: 1M, unit: "nanoseconds", origin: "nominal"
		description: "how long asynchronous calls may go without progress, while nobody waits for them, before a background goroutine runs them; it is up to four times as long just after a stream of calls that were awaited"
	}
	"background-from": {
		goName: "BackgroundFrom", value: 256Ki, unit: "bytes", origin: "nominal"
		description: "from this size, a background goroutine runs asynchronous calls at once, if they use a network or the rank has a core to spare"
	}
	"compare-time": {
		goName: "CompareTime", value: 100M, unit: "nanoseconds", origin: "nominal"
		description: "how long a rank waits in a call before it checks that the other ranks have made the same call"
	}
	"close-notice-delay": {
		goName: "CloseNoticeDelay", value: 10M, unit: "nanoseconds", origin: "nominal"
		description: "how long a rank that has closed one of its communicators gives the others to close it too, before it tells them"
	}
	"park-time": {
		goName: "ParkTime", value: 100M, unit: "nanoseconds", origin: "nominal"
		description: "how long the sockets of a closed communicator from a split stay open for the next split of the same ranks"
	}
	"interrupt-check-period": {
		goName: "InterruptCheckPeriod", value: 50M, unit: "nanoseconds", origin: "nominal"
		description: "how often a call that waits in C or Python checks for a signal"
	}
}
