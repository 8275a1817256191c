package spec

// tiers are the instruction sets that kernels are built for, slowest first.
tiers: [string]: #Member
tiers: {
	generic: {number: 0, goName: "Generic", description: "plain Go, on any CPU"}
	avx2: {number: 1, goName: "AVX2", description: "256-bit vectors, with F16C"}
	avx512: {number: 2, goName: "AVX512", description: "512-bit vectors"}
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
	OneShot: {number: 0, goName: "OneShot", description: "data goes straight to each rank that needs it, which reduces all of it"}
	TwoShot: {number: 1, goName: "TwoShot", description: "each rank reduces one chunk and sends the result to the ranks that need it"}
	Ring: {number: 2, goName: "Ring", description: "chunks go from each rank to the next; with a root, a pipelined chain"}
	Tree: {number: 3, goName: "Tree", description: "a double binary tree of hosts, or on one host of ranks; each tree reduces half of the buffer and sends it back down"}
	HalvingDoubling: {number: 4, goName: "HalvingDoubling", description: "pairs of ranks split what is left to reduce, then join the results"}
	Binomial: {number: 5, goName: "Binomial", description: "a tree in which the ranks reached double in each round"}
	Pairwise: {number: 6, goName: "Pairwise", description: "each rank exchanges a block with one other in each round"}
	Bruck: {number: 7, goName: "Bruck", description: "in each round a rank sends many blocks in one message, to the rank at a distance of 1, 2, 4..."}
	Hierarchy: {number: 8, goName: "Hierarchy", description: "within each host, across hosts, then within each host"}
}
