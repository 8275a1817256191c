package spec

// tiers are the instruction sets that kernels are built for. Those of one architecture are listed slowest first.
tiers: [string]: #Member
tiers: {
	generic: {number: 0, goName: "Generic", description: "plain Go, on any CPU"}
	avx2: {number: 1, goName: "AVX2", description: "256-bit vectors, with F16C"}
	avx512: {number: 2, goName: "AVX512", description: "512-bit vectors"}
	neon: {number: 3, goName: "NEON", description: "128-bit vectors, on any arm64 CPU"}
}

// protocols are the ways to pass one message over a link.
protocols: [string]: #Member
protocols: {
	LL: {number: 0, goName: "LL", description: "the data starts in the cache line that holds the flag"}
	LL128: {number: 1, goName: "LL128", description: "each cache line of data has its own flag; amd64 only"}
	Simple: {number: 2, goName: "Simple", description: "pipelined chunks, with one flag for each"}
}

algorithms: [string]: #Member
algorithms: {
	OneShot: {number: 0, goName: "OneShot", description: "each rank sends its data straight to every rank that needs it; in a reduction, each receiver reduces all the data"}
	TwoShot: {number: 1, goName: "TwoShot", description: "each rank reduces one chunk and sends the result to the ranks that need it"}
	Ring: {number: 2, goName: "Ring", description: "each rank passes chunks to the next; in a scan or a collective with a root, the ranks form a pipelined chain"}
	Tree: {number: 3, goName: "Tree", description: "two binary trees each reduce half of the buffer and send it back down; their nodes are hosts, or ranks if there is one host"}
	HalvingDoubling: {number: 4, goName: "HalvingDoubling", description: "pairs of ranks split what is left to reduce, then join the results"}
	Binomial: {number: 5, goName: "Binomial", description: "a tree in which the number of ranks reached doubles in each round"}
	Pairwise: {number: 6, goName: "Pairwise", description: "each rank exchanges a block with one other in each round"}
	Bruck: {number: 7, goName: "Bruck", description: "in each round a rank sends many blocks in one message, or a scan's partial result, to the rank at a distance of 1, 2, 4..."}
	Hierarchy: {number: 8, goName: "Hierarchy", description: "the collective runs within each host, then across hosts, then within each host again"}
}
