package spec

links: tcp: {
	number: 6, goName: "TCP", mustAgree: true
	description: "TCP between hosts; the bandwidth counts only where a NIC does not give its speed"
	latency: {value: 10K, origin: "nominal"}
	bandwidth: {value: 1.25G, origin: "nominal"}
	chunk: {value: 256Ki, origin: "nominal"}
	ranges: [{protocol: "Simple", from: 0, origin: "nominal"}]
}

thresholds: {
	"coalesce-below": {
		goName: "CoalesceBelow", value: 8Ki, unit: "bytes", origin: "nominal", mustAgree: true
		description: "below this size, a TCP message is copied, so that it can share a system call with others"
	}
	stripe: {
		goName: "Stripe", value: 32Ki, unit: "bytes", origin: "nominal", mustAgree: true
		description: "the smallest part of a message that one socket carries, when the message is spread over several"
	}
	"loopback-chunk": {
		goName: "LoopbackChunk", value: 1020Ki, unit: "bytes", origin: "measured", mustAgree: true
		description: "the largest TCP message of a communicator whose two ranks are on one machine; with its header, it just fits in 16 packets"
	}
	"dial-stagger": {
		goName: "DialStagger", value: 50M, unit: "nanoseconds", origin: "nominal"
		description: "how long one of a peer's addresses may be silent before the next is tried as well"
	}
	"dial-time": {
		goName: "DialTime", value: 10G, unit: "nanoseconds", origin: "nominal"
		description: "how long a rank tries to connect to one address, and how long a client has to prove that it knows the job's secret"
	}
	"unauthenticated-connections": {
		goName: "UnauthenticatedConnections", value: 128, unit: "connections", origin: "nominal"
		description: "the most connections that a port holds whose clients have yet to prove that they know the secret"
	}
	"handshake-time": {
		goName: "HandshakeTime", value: 250M, unit: "nanoseconds", origin: "nominal"
		description: "the least time for which an unauthenticated connection is kept before a newer one may replace it"
	}
	"keep-alive-period": {
		goName: "KeepAlivePeriod", value: 5G, unit: "nanoseconds", origin: "nominal"
		description: "how often the kernel probes an idle control connection; it gives up after 127 probes"
	}
	"table-fanout": {
		goName: "TableFanout", value: 32, unit: "ranks", origin: "nominal", mustAgree: true
		description: "the fan-out of the tree that distributes the ranks' addresses at init"
	}
}
