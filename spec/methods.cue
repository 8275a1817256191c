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
	OneShot: {number: 0, goName: "OneShot", description: "every rank sends everything to every rank, and each reduces it all"}
	TwoShot: {number: 1, goName: "TwoShot", description: "each rank reduces one chunk and hands the result to all"}
	Ring: {number: 2, goName: "Ring", description: "chunks go round the ranks twice, first reduced and then copied"}
}

// An alias is the collective's name in GOCCL_ALGO and GOCCL_PROTO.
collectives: [string]: #Member
collectives: {
	"all-reduce": {number: 1, goName: "AllReduce", aliases: ["allreduce", "all_reduce"], description: "every rank gets the reduction of all inputs"}
	barrier: {number: 2, goName: "Barrier", description: "no rank leaves before all have entered"}
}
