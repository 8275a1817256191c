package spec

links: tcp: {
	number: 6, goName: "TCP"
	description: "TCP between hosts; the bandwidth counts only where a NIC does not give its speed"
	latency: {value: 10K, origin: "nominal"}
	bandwidth: {value: 1.25G, origin: "nominal"}
	chunk: {value: 256Ki, origin: "nominal"}
	ranges: [{protocol: "Simple", from: 0, origin: "nominal"}]
}
