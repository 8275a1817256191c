package spec

// #Error is an error code. Numbers below 100 are NCCL's; 0 is left for success.
#Error: {
	#Member
	number!: >0
	// hint says what to try.
	hint!: string & !=""
}

errors: [string]: #Error
errors: {
	"unhandled-system": {
		number: 1, goName: "UnhandledSystem"
		description: "a device runtime reported an error"
		hint:        "check the device's driver and its log"
	}
	system: {
		number: 2, goName: "System"
		description: "a system call failed"
		hint:        "check the limits and permissions that the message names"
	}
	internal: {
		number: 3, goName: "Internal"
		description: "goccl broke one of its own rules"
		hint:        "report it as a bug, with the message"
	}
	"invalid-argument": {
		number: 4, goName: "InvalidArgument"
		description: "an argument or parameter has a bad value"
		hint:        "correct the value that the message names"
	}
	"invalid-usage": {
		number: 5, goName: "InvalidUsage"
		description: "the call is not allowed here"
		hint:        "give each process its own rank and the job's secret, and call a communicator from one goroutine at a time, before Close"
	}
	remote: {
		number: 6, goName: "Remote"
		description: "a peer or the connection to it failed"
		hint:        "read the peer's own output for the cause"
	}
	"in-progress": {
		number: 7, goName: "InProgress"
		description: "the operation has not finished yet"
		hint:        "ask again later"
	}
	timeout: {
		number: 8, goName: "Timeout"
		description: "a rank did not arrive in time"
		hint:        "find out what the named ranks are doing, or raise GOCCL_CONNECT_TIMEOUT or GOCCL_TIMEOUT"
	}
	mismatch: {
		number: 100, goName: "Mismatch"
		description: "ranks disagree about a call or a setting"
		hint:        "make every rank issue the same calls in the same order, with the same version and settings"
	}
	"rank-failed": {
		number: 101, goName: "RankFailed"
		description: "a rank that the call needs is gone"
		hint:        "read the named rank's output, then make a new communicator"
	}
	"no-quorum": {
		number: 102, goName: "NoQuorum"
		description: "too few ranks are left to go on"
		hint:        "restart the job"
	}
	"inconsistent-data": {
		number: 103, goName: "InconsistentData"
		description: "ranks hold different data"
		hint:        "roll back to a state that all ranks have"
	}
	"out-of-memory": {
		number: 104, goName: "OutOfMemory"
		description: "memory could not be reserved"
		hint:        "ask for less, lower GOCCL_BUFFSIZE, or raise the memory limit"
	}
	unsupported: {
		number: 105, goName: "Unsupported"
		description: "this build or machine cannot do that"
		hint:        "choose one of the alternatives that the message lists"
	}
	aborted: {
		number: 106, goName: "Aborted"
		description: "the communicator was aborted or a call was cancelled"
		hint:        "make a new communicator"
	}
}
