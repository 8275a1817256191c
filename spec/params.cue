package spec

// #Param is a setting. Its field label is its key.
#Param: {
	goName!: =~"^[A-Z][A-Za-z0-9]*$"
	type!:   "int32" | "bool" | "string" | "duration" | "size" | "enum" | "timeouts" | "selection"
	// default is written as a user would write it; "" means unset.
	default: string | *""
	// choices are the names that an enum or a selection accepts.
	choices: [...string]
	published: bool | *true
	mustAgree: bool | *false
	// A secret is never shown.
	secret:       bool | *false
	description!: string & !=""
}

params: [=~"^GOCCL_[A-Z0-9_]+$"]: #Param
params: {
	GOCCL_RANK: {goName: "Rank", type: "int32", description: "this process's rank; overrides a launcher's"}
	GOCCL_SIZE: {goName: "Size", type: "int32", description: "the number of ranks; overrides a launcher's"}
	GOCCL_COMM_ID: {goName: "CommID", type: "string", description: "rank 0's host:port, which names the meeting place"}
	GOCCL_JOB_ID: {goName: "JobID", type: "string", description: "a name that tells this job from the user's others on the host; overrides a launcher's"}
	GOCCL_TOKEN: {goName: "Token", type: "string", secret: true, description: "the job's secret"}
	GOCCL_TOKEN_FILE: {goName: "TokenFile", type: "string", default: "~/.goccl/token", description: "a file that holds the job's secret, read if GOCCL_TOKEN is unset"}
	GOCCL_CONNECT_TIMEOUT: {goName: "ConnectTimeout", type: "duration", default: "180s", description: "how long init waits for all ranks"}
	GOCCL_TIMEOUT: {goName: "Timeout", type: "timeouts", default: "op=10s,node=30s,job=5m", description: "limits on waiting; one value alone sets all three"}
	GOCCL_ALGO: {
		goName: "Algo", type: "selection", mustAgree: true
		choices: [for name, _ in algorithms {name}]
		description: "the algorithms to choose from, in NCCL's syntax"
	}
	GOCCL_PROTO: {
		goName: "Proto", type: "selection", mustAgree: true
		choices: [for name, _ in protocols {name}]
		description: "the protocols to choose from, in NCCL's syntax"
	}
	GOCCL_BUFFSIZE: {goName: "BuffSize", type: "size", default: "4MiB", mustAgree: true, description: "the most shared memory that a rank reserves for a communicator"}
	GOCCL_DETERMINISTIC: {goName: "Deterministic", type: "bool", default: "false", mustAgree: true, description: "fold contributions in rank order and round once, at every size"}
	GOCCL_CPU_TIER: {
		goName: "CPUTier", type: "enum", default: "auto", published: false
		choices: ["auto", for name, _ in tiers {name}]
		description: "the instruction set of the kernels"
	}
}

// timeouts are the parts of a parameter of type "timeouts".
timeouts: [string]: #Member
timeouts: {
	op: {number: 0, goName: "Op", description: "how long a call may make no progress before a warning"}
	node: {number: 1, goName: "Node", description: "how long a rank may be silent before it counts as dead"}
	job: {number: 2, goName: "Job", description: "how long one call may wait before it fails; 0 means for ever"}
}
