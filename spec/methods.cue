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
	TwoShot: {number: 1, goName: "TwoShot", description: "each rank reduces one chunk and hands the result on"}
	Ring: {number: 2, goName: "Ring", description: "chunks go from each rank to the next; with a root, a pipelined chain"}
	Tree: {number: 3, goName: "Tree", description: "two binary trees of hosts, or on one host of ranks, each reduce half and send it back down; none is inside both"}
	HalvingDoubling: {number: 4, goName: "HalvingDoubling", description: "pairs of ranks split what is left to reduce, then join the results"}
	Binomial: {number: 5, goName: "Binomial", description: "a tree in which the ranks reached double in each round"}
	Pairwise: {number: 6, goName: "Pairwise", description: "each rank swaps a block with one other in each round"}
	Bruck: {number: 7, goName: "Bruck", description: "blocks travel 1, 2, 4... ranks on, many in one message"}
	Hierarchy: {number: 8, goName: "Hierarchy", description: "within each host, across hosts, then within each host"}
}

// #Collective is a kind of call. An alias is its name in GOCCL_ALGO and GOCCL_PROTO.
#Collective: {
	#Member
	// by lists the algorithms that can carry it out. Of two that cost the same, the first is chosen.
	by: [...or([for name, _ in algorithms {name}])]
}

collectives: [string]: #Collective
collectives: {
	"all-reduce": {
		number: 1, goName: "AllReduce", aliases: ["allreduce", "all_reduce"]
		by: ["OneShot", "TwoShot", "Ring", "Tree", "HalvingDoubling", "Hierarchy"]
		description: "every rank gets the reduction of all inputs"
	}
	barrier: {number: 2, goName: "Barrier", description: "no rank leaves before all have entered"}
	broadcast: {
		number: 3, goName: "Broadcast"
		by: ["OneShot", "Binomial", "Ring", "Hierarchy"]
		description: "every rank gets the root's buffer"
	}
	reduce: {
		number: 4, goName: "Reduce"
		by: ["OneShot", "TwoShot", "Binomial", "Ring"]
		description: "the root gets the reduction of all inputs"
	}
	"all-gather": {
		number: 5, goName: "AllGather", aliases: ["allgather", "all_gather"]
		by: ["OneShot", "Ring", "Bruck"]
		description: "every rank gets all ranks' blocks"
	}
	"reduce-scatter": {
		number: 6, goName: "ReduceScatter", aliases: ["reducescatter", "reduce_scatter"]
		by: ["OneShot", "Ring", "Bruck"]
		description: "each rank gets its block of the reduction of all inputs"
	}
	gather: {number: 7, goName: "Gather", by: ["OneShot", "Binomial"], description: "the root gets all ranks' blocks"}
	scatter: {number: 8, goName: "Scatter", by: ["OneShot", "Binomial"], description: "each rank gets its block of the root's buffer"}
	"all-to-all": {
		number: 9, goName: "AllToAll", aliases: ["alltoall", "all_to_all"]
		by: ["OneShot", "Pairwise", "Bruck"]
		description: "each rank gets its block of every rank's buffer"
	}
	send: {number: 10, goName: "Send", aliases: ["sendrecv"], description: "one rank sends a buffer to another, and chooses the protocol"}
	recv: {number: 11, goName: "Recv", description: "one rank receives a buffer from another"}
	split: {number: 12, goName: "Split", description: "the ranks form smaller communicators"}
}
