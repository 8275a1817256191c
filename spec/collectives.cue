package spec

// #Blocks is the length of a buffer, in blocks of the call's count: none, one,
// or one for each rank of the communicator.
#Blocks: "none" | "one" | "per-rank"

// #Buffer gives a buffer's length. If only the root uses the buffer,
// `elsewhere` is "none".
#Buffer: {
	blocks:    #Blocks | *"none"
	elsewhere: "none" | *blocks
}

// #Collective is a kind of call. An alias is its name in GOCCL_ALGO and GOCCL_PROTO.
#Collective: {
	#Member
	// by lists the algorithms that can carry it out. Of two that cost the same, the first is chosen.
	by: [...or([for name, _ in algorithms {name}])]
	// src is the buffer that a rank sends from, and dst is the one that it receives into.
	src: #Buffer
	dst: #Buffer
	// hasRoot is true if the call names one rank as its root.
	hasRoot: bool | *false
	// reduces is true if the call combines elements with an op.
	reduces: bool | *false
	// scan is true if a rank's result combines the inputs of no rank after it.
	scan: bool | *false
	// oneWay is true if a rank may finish the call before others have entered it.
	oneWay: hasRoot || scan
	// sameResult is true if dst holds the same data on every rank afterwards.
	sameResult: bool | *false
	// hasVVariant is true if there is also a form in which each rank's block has its own count.
	hasVVariant: bool | *false
	// pointToPoint is true if the call names one peer, and no other rank takes part.
	pointToPoint: bool | *false

	if !hasRoot {
		src: elsewhere: src.blocks
		dst: elsewhere: dst.blocks
	}
}

collectives: [string]: #Collective
collectives: {
	"all-reduce": {
		number: 1, goName: "AllReduce", aliases: ["allreduce", "all_reduce"]
		description: "every rank gets the reduction of all inputs"
		by: ["OneShot", "TwoShot", "Ring", "Tree", "HalvingDoubling", "Hierarchy"]
		reduces: true, sameResult: true
		src: {blocks: "one"}
		dst: {blocks: "one"}
	}
	barrier: {
		number: 2, goName: "Barrier"
		description: "no rank leaves before all have entered"
	}
	broadcast: {
		number: 3, goName: "Broadcast"
		description: "every rank gets the root's buffer"
		by: ["OneShot", "Binomial", "Ring", "Hierarchy"]
		hasRoot: true, sameResult: true
		src: {blocks: "one", elsewhere: "none"}
		dst: {blocks: "one"}
	}
	reduce: {
		number: 4, goName: "Reduce"
		description: "the root gets the reduction of all inputs"
		by: ["OneShot", "TwoShot", "Binomial", "Ring"]
		hasRoot: true, reduces: true
		src: {blocks: "one"}
		dst: {blocks: "one", elsewhere: "none"}
	}
	"all-gather": {
		number: 5, goName: "AllGather", aliases: ["allgather", "all_gather"]
		description: "every rank gets all ranks' blocks"
		by: ["OneShot", "Ring", "Bruck"]
		sameResult: true, hasVVariant: true
		src: {blocks: "one"}
		dst: {blocks: "per-rank"}
	}
	"reduce-scatter": {
		number: 6, goName: "ReduceScatter", aliases: ["reducescatter", "reduce_scatter"]
		description: "each rank gets its block of the reduction of all inputs"
		by: ["OneShot", "Ring", "Bruck"]
		reduces: true, hasVVariant: true
		src: {blocks: "per-rank"}
		dst: {blocks: "one"}
	}
	gather: {
		number: 7, goName: "Gather"
		description: "the root gets all ranks' blocks"
		by: ["OneShot", "Binomial"]
		hasRoot: true, hasVVariant: true
		src: {blocks: "one"}
		dst: {blocks: "per-rank", elsewhere: "none"}
	}
	scatter: {
		number: 8, goName: "Scatter"
		description: "each rank gets its block of the root's buffer"
		by: ["OneShot", "Binomial"]
		hasRoot: true, hasVVariant: true
		src: {blocks: "per-rank", elsewhere: "none"}
		dst: {blocks: "one"}
	}
	"all-to-all": {
		number: 9, goName: "AllToAll", aliases: ["alltoall", "all_to_all"]
		description: "each rank gets its block of every rank's buffer"
		by: ["OneShot", "Pairwise", "Bruck"]
		hasVVariant: true
		src: {blocks: "per-rank"}
		dst: {blocks: "per-rank"}
	}
	send: {
		number: 10, goName: "Send", aliases: ["sendrecv"]
		description:  "one rank sends a buffer to another, and chooses the protocol"
		pointToPoint: true
		src: {blocks: "one"}
	}
	recv: {
		number: 11, goName: "Recv"
		description:  "one rank receives a buffer from another"
		pointToPoint: true
		dst: {blocks: "one"}
	}
	split: {
		number: 12, goName: "Split"
		description: "the ranks form smaller communicators"
	}
	scan: {
		number: 13, goName: "Scan"
		description: "each rank gets the reduction of its own input and those of the ranks before it"
		by: ["OneShot", "Ring", "Bruck"]
		reduces: true, scan: true
		src: {blocks: "one"}
		dst: {blocks: "one"}
	}
	"exclusive-scan": {
		number: 14, goName: "ExclusiveScan", aliases: ["exclusivescan", "exclusive_scan", "exscan"]
		description: "each rank gets the reduction of the inputs of the ranks before it, and the first gets the op's identity"
		by: ["OneShot", "Ring", "Bruck"]
		reduces: true, scan: true
		src: {blocks: "one"}
		dst: {blocks: "one"}
	}
}
