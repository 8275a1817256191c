package spec

// #CFunction is a function of libgoccl. Its label is its name. The generator writes
// its prototype into goccl.h or python.h, its types into Python's ctypes table, and,
// if it moves data, its call into Python's extension.
#CFunction: {
	// section is the part of a header that declares it; see the templates in gen/internal/bind.
	section!: "version" | "errors" | "communicators" | "timeouts" | "memory" | "types" | "collectives" | "pointToPoint" | "groups" | "works" | "parameters" | "python"
	result: string | *"gocclResult_t"
	// params are C declarations, with their names.
	params: [...string]
	// doc is the comment above it. A function without one shares the comment of the one before.
	doc: string | *""
}

cFunctions: [=~"^(goccl|python)[A-Z]"]: #CFunction

// cConstants are the header's macros that Python needs too.
cConstants: [=~"^GOCCL_[A-Z_]+$"]: {value!: int32}
cConstants: {
	GOCCL_UNIQUE_ID_BYTES: value: 128
	GOCCL_SPLIT_NOCOLOR: value:   -1
	GOCCL_ANY_SOURCE: value:      -2147483648
	GOCCL_ANY_TAG: value:         -2147483647
	GOCCL_NO_PEER: value:         -2147483646
}

// These parameters recur.
_comm: "gocclComm_t comm"
_work: "gocclWork_t *work"
_type: "gocclDataType_t type"
_op:   "gocclRedOp_t op"
_send: "const void *sendbuff"
_recv: "void *recvbuff"

cFunctions: {
	gocclGetVersion: {
		section: "version", params: ["int *version"]
		doc: "Gives the library's GOCCL_VERSION_CODE."
	}
}

cFunctions: {
	gocclGetErrorString: {
		section: "errors", result: "const char *", params: ["gocclResult_t result"]
		doc: "Returns a constant description of a result."
	}
	gocclGetLastError: {
		section: "errors", result: "const char *", params: [_comm]
		doc: """
			Returns the message of this thread's last failed call, or "". It lasts until the thread's next failure. As in
			NCCL, comm is ignored and may be NULL.
			"""
	}
	gocclGetLastErrorRanks: {
		section: "errors", result: "const int *", params: ["int *count"]
		doc: "Returns the ranks at fault in this thread's last failure, and sets *count. They last as long as its message."
	}
	gocclSetInterruptCheck: {
		section: "errors", params: ["int (*check)(void *arg)", "void *arg"]
		doc: """
			Lets a program end this thread's blocking calls, for example on Ctrl-C. While one waits, it calls check(arg) on
			this thread about ten times a second. If check returns nonzero, the call returns gocclAborted. Its communicator
			fails, unless only receives were left. NULL removes the check. Waits for a work, and gocclCommDestroy, do not use it.
			"""
	}
}

cFunctions: {
	gocclGetUniqueId: {
		section: "communicators", params: ["gocclUniqueId *id"]
		doc: """
			Makes an id for one gocclCommInitRank on each rank. The ranks meet at this process. Keep the id private, because
			it holds their secret.
			"""
	}
	gocclGetUniqueIdConfig: {section: "communicators", params: ["gocclUniqueId *id", "const char *const *params"]}
	gocclCommInitRank: {
		section: "communicators", params: ["gocclComm_t *comm", "int nranks", "gocclUniqueId id", "int rank"]
		doc: "Joins the ranks that have the same id, and returns once all have arrived."
	}
	gocclCommInitRankConfig: {section: "communicators", params: ["gocclComm_t *comm", "int nranks", "gocclUniqueId id", "int rank", "const char *const *params"]}
	gocclCommInit: {
		section: "communicators", params: ["gocclComm_t *comm", "const char *const *params"]
		doc: "Joins the job that a launcher started. Without one, the size is 1."
	}
	gocclCommInitAll: {
		section: "communicators", params: ["gocclComm_t *comms", "int nranks", "const char *const *params"]
		doc: "Makes nranks ranks, all in this process."
	}
	gocclCommSplit: {
		section: "communicators", params: [_comm, "int color", "int key", "gocclComm_t *newcomm"]
		doc: """
			A collective. The ranks of one color form a communicator, in the order of their keys. A rank that passes
			GOCCL_SPLIT_NOCOLOR gets NULL.
			"""
	}
	gocclCommShrink: {
		section: "communicators", params: [_comm, "gocclComm_t *newcomm"]
		doc: """
			Makes a communicator of the surviving ranks, which all call it. goccl finds the dead ranks itself. Afterwards comm
			can only be destroyed.
			"""
	}
	gocclCommGrow: {
		section: "communicators", params: [_comm, "gocclComm_t *newcomm"]
		doc: """
			Makes a communicator of the whole job, once each lost rank's replacement has called gocclCommInit. All other ranks
			call this.
			"""
	}
	gocclCommGrowById: {
		section: "communicators", params: [_comm, "int nranks", "gocclUniqueId id", "gocclComm_t *newcomm"]
		doc: """
			Makes a communicator of nranks ranks. The live ranks of comm call this, and keep their numbers. New ranks call
			gocclCommInitRank with the same id and the remaining numbers.
			"""
	}
	gocclCommRevoke: {
		section: "communicators", params: [_comm]
		doc: "Fails the communicator on all ranks, and ends the calls in progress. The handle stays valid."
	}
	gocclCommCheck: {
		section: "communicators", params: [_comm]
		doc: """
			Returns the error that has failed the communicator, or gocclSuccess. Use it after a receive has failed, because some
			errors end only that receive.
			"""
	}
	gocclCommDestroy: {
		section: "communicators", params: [_comm]
		doc: """
			Waits for this rank's started collectives and pending sends, cancels the receives that have no message, and frees the
			communicator. It is refused during another thread's collective.
			"""
	}
	gocclCommAbort: {
		section: "communicators", params: [_comm]
		doc: "Calls gocclCommRevoke and then gocclCommDestroy."
	}
	gocclCommCount: {
		section: "communicators", params: [_comm, "int *count"]
		doc: "These give the number of ranks, and this rank's number."
	}
	gocclCommUserRank: {section: "communicators", params: [_comm, "int *rank"]}
	gocclCommLive: {
		section: "communicators", params: [_comm, "int *ranks", "int capacity", "int *count"]
		doc: """
			Lists the ranks that took part in the last collective. With recovery on, dead ranks are missing. *count is set
			even if capacity is too small.
			"""
	}
}

cFunctions: {
	gocclCommGetTimeouts: {
		section: "timeouts", params: [_comm, "gocclTimeouts_t *timeouts"]
		doc: "Gives this rank's timeouts."
	}
	gocclCommSetTimeouts: {
		section: "timeouts", params: [_comm, "const gocclTimeouts_t *timeouts"]
		doc: "Replaces this rank's timeouts, also for a call in progress."
	}
}

cFunctions: {
	gocclMemAlloc: {
		section: "memory", params: ["void **ptr", "size_t bytes", _comm]
		doc: """
			Allocates zeroed shared memory, which saves a copy between ranks on one host. It outlives comm, until
			gocclMemFree.
			"""
	}
	gocclMemFree: {section: "memory", params: ["void *ptr"]}
	gocclRedOpCreatePreMulSum: {
		section: "memory", params: ["gocclRedOp_t *op", "const void *scalar", _type, _comm]
		doc: "Makes an op that sums each rank's input times its own *scalar, for calls on comm with that type."
	}
	gocclRedOpCreate: {
		section: "memory", params: ["gocclRedOp_t *op", "gocclRedFunc_t function", "void *user", "size_t width", _comm]
		doc: """
			Makes an op that calls function, for gocclAllReduce, gocclReduce and the scans on comm, with any type. The function
			always gets whole runs of width elements, and a call's count must be a multiple of that; usually it is 1. The op
			may be destroyed while its calls are in progress, but function and user must last until those have ended.
			"""
	}
	gocclRedOpDestroy: {section: "memory", params: [_op, _comm]}
}

cFunctions: {
	gocclTypeCreateStruct: {
		section: "types", params: ["gocclDataType_t *type", "size_t size", "const gocclField_t *fields", "int nfields"]
		doc: """
			Makes the type of a struct of size bytes. Its fields may be in any order, and must not overlap. All other bytes
			are padding. The type serves every communicator until the process ends, and the same struct always gets the same one.
			"""
	}
}

cFunctions: {
	gocclAllReduce: {
		section: "collectives", params: [_send, _recv, "size_t count", _type, _op, _comm, _work]
		doc: "Gives every rank the reduction of all ranks' sendbuff."
	}
	gocclReduce: {
		section: "collectives", params: [_send, _recv, "size_t count", _type, _op, "int root", _comm, _work]
		doc: "Gives root the reduction of all ranks' sendbuff. recvbuff is ignored on the other ranks."
	}
	gocclBroadcast: {
		section: "collectives", params: [_send, _recv, "size_t count", _type, "int root", _comm, _work]
		doc: "Copies root's sendbuff to every rank's recvbuff. sendbuff is ignored on the other ranks."
	}
	gocclAllGather: {
		section: "collectives", params: [_send, _recv, "size_t count", _type, _comm, _work]
		doc: """
			In these five, count is the length of one rank's block. Only the root needs gocclGather's recvbuff and
			gocclScatter's sendbuff.
			"""
	}
	gocclReduceScatter: {section: "collectives", params: [_send, _recv, "size_t count", _type, _op, _comm, _work]}
	gocclAlltoAll: {section: "collectives", params: [_send, _recv, "size_t count", _type, _comm, _work]}
	gocclGather: {section: "collectives", params: [_send, _recv, "size_t count", _type, "int root", _comm, _work]}
	gocclScatter: {section: "collectives", params: [_send, _recv, "size_t count", _type, "int root", _comm, _work]}
	gocclAllGatherV: {
		section: "collectives", params: [_send, _recv, "const size_t *counts", _type, _comm, _work]
		doc: """
			In these three, each rank's block has its own count, as in MPI's v-variants. Blocks lie back to back. They do not
			take a PreMulSum op.
			"""
	}
	gocclReduceScatterV: {section: "collectives", params: [_send, _recv, "const size_t *counts", _type, _op, _comm, _work]}
	gocclAlltoAllV: {section: "collectives", params: [_send, _recv, "const size_t *sendcounts", "const size_t *recvcounts", _type, _comm, _work]}
	gocclGatherV: {
		section: "collectives", params: [_send, "size_t sendcount", _recv, "const size_t *recvcounts", _type, "int root", _comm, _work]
		doc: """
			In these two, only the root needs the list of counts, and the buffer in which the blocks lie back to back. A
			rank's own count must be the root's count for it, or the call gives gocclMismatch.
			"""
	}
	gocclScatterV: {section: "collectives", params: [_send, "const size_t *sendcounts", _recv, "size_t recvcount", _type, "int root", _comm, _work]}
	gocclScan: {
		section: "collectives", params: [_send, _recv, "size_t count", _type, _op, _comm, _work]
		doc: """
			The first gives rank i the reduction of the sendbuff of ranks 0 to i, and the second that of ranks 0 to i - 1. The
			second gives the first live rank the op's identity, or zeros for an op from gocclRedOpCreate. Neither takes
			gocclAvg or a PreMulSum op.
			"""
	}
	gocclExclusiveScan: {section: "collectives", params: [_send, _recv, "size_t count", _type, _op, _comm, _work]}
	gocclBarrier: {
		section: "collectives", params: [_comm, _work]
		doc: "Ends once all ranks have called it."
	}
	gocclVerify: {
		section: "collectives", params: ["const void *buff", "size_t bytes", _comm]
		doc: """
			Checks that all ranks hold the same bytes. If not, it returns gocclInconsistentData, and comm stays usable. It is
			a blocking collective, and cannot be part of a group.
			"""
	}
	gocclVerifyElements: {
		section: "collectives", params: ["const void *buff", "size_t count", _type, _comm]
		doc: "Is gocclVerify for elements of a type. It also compares the ranks' types, and ignores a struct's padding."
	}
}

cFunctions: {
	gocclSend: {
		section: "pointToPoint", params: [_send, "size_t count", _type, "int peer", _comm, _work]
		doc: "A receive must have the same type and count as its send. These two use tag 0."
	}
	gocclRecv: {section: "pointToPoint", params: [_recv, "size_t count", _type, "int peer", _comm, _work]}
	gocclSendTagged: {
		section: "pointToPoint", params: [_send, "size_t count", _type, "int peer", "int tag", _comm, _work]
		doc: """
			Tags are 0 or more. Unless from is NULL, it gets the message's source and tag once the receive has ended: in the
			call itself, in gocclGroupEnd or in gocclWorkWait.
			"""
	}
	gocclRecvTagged: {section: "pointToPoint", params: [_recv, "size_t count", _type, "int peer", "int tag", "gocclEnvelope_t *from", _comm, _work]}
	gocclRecvUpTo: {
		section: "pointToPoint", params: [_recv, "size_t count", _type, "int peer", "int tag", "gocclStatus_t *status", _comm, _work]
		doc: """
			Receives a message of at most count elements. status may be NULL, and is set as from is. A longer message gives
			gocclMismatch: status then describes it, it is left for a later receive, and comm stays usable.
			"""
	}
	gocclProbe: {
		section: "pointToPoint", params: ["int peer", "int tag", "gocclStatus_t *status", _comm, _work]
		doc: "Waits for a message as a receive does, and describes it without receiving it."
	}
	gocclTryProbe: {
		section: "pointToPoint", params: ["int peer", "int tag", "int *found", "gocclStatus_t *status", _comm]
		doc: "Is gocclProbe without the wait, like MPI_Iprobe. It sets *found to 1 or 0, and cannot be part of a group."
	}
	gocclSendRecv: {
		section: "pointToPoint"
		params: [_send, "size_t sendcount", "int dest", "int sendtag", _recv, "size_t recvcount", "int source", "int recvtag", _type, _comm, _work]
		doc: """
			Sends to dest while it receives from source, which is safe at any size. If the buffers and the counts are the same,
			the received message replaces the sent one.
			"""
	}
}

cFunctions: {
	gocclGroupStart: {section: "groups"}
	gocclGroupEnd: {section: "groups"}
	gocclGroupEndAsync: {
		section: "groups", params: [_work]
		doc: """
			Ends the outermost group without waiting for its data: it starts the calls and sets *work. It does wait for the
			communicators that the group makes.
			"""
	}
}

cFunctions: {
	gocclWorkWait: {
		section: "works", params: ["gocclWork_t work", "double seconds"]
		doc: """
			Returns the work's result, or gocclInProgress once the seconds have passed. With 0 it does not wait, and with
			a negative number it waits without limit. The timeouts of sends and receives run only during such a wait.
			"""
	}
	gocclWorkCancel: {
		section: "works", params: ["gocclWork_t work"]
		doc: """
			Ends the work's receives and probes whose messages have not arrived, with gocclAborted. Its other calls go on, and
			the communicator stays usable. The work must still be waited for: if that succeeds, the messages came first.
			"""
	}
	gocclWorkWaitOrCancel: {
		section: "works", params: ["gocclWork_t work", "double seconds"]
		doc: """
			Gives receives a timeout. Once the seconds have passed, it cancels as gocclWorkCancel does, but with gocclTimeout.
			It returns only when the work has ended.
			"""
	}
	gocclWorkNotify: {
		section: "works", params: ["gocclWork_t work", "int fd", "uint64_t token"]
		doc: """
			Tells an event loop that the work has ended, by writing token's 8 bytes to fd, such as a pipe or an eventfd. goccl
			duplicates fd, once for all works on the same pipe. The work moves to the background thread, which costs tens of
			microseconds, so poll a small call with gocclWorkWait instead. It counts as waiting, so the timeouts run. Those of
			receives start again whenever this rank ends another call.
			"""
	}
	gocclWorkLive: {
		section: "works", params: ["gocclWork_t work", "int *ranks", "int capacity", "int *count"]
		doc: """
			Lists the ranks that took part in the work's last collective, as gocclCommLive does. Until the work has
			succeeded, it returns what gocclWorkWait would.
			"""
	}
	gocclWorkDestroy: {
		section: "works", params: ["gocclWork_t work"]
		doc: "Frees the handle. Every work must be destroyed. Calls that have not ended go on, and still use their buffers."
	}
}

cFunctions: {
	gocclParamBind: {
		section: "parameters", params: ["gocclParamHandle_t *handle", "const char *key"]
		doc: "Gives a handle for the parameter with a key such as GOCCL_BUFFSIZE. The handle is never freed."
	}
	gocclParamGetI8: {
		section: "parameters", params: ["gocclParamHandle_t handle", "int8_t *value"]
		doc: """
			Use the getter of the parameter's type. A size is an int64, and an enum is a string. For a boolean, duration or
			list, use gocclParamGet.
			"""
	}
	gocclParamGetI16: {section: "parameters", params: ["gocclParamHandle_t handle", "int16_t *value"]}
	gocclParamGetI32: {section: "parameters", params: ["gocclParamHandle_t handle", "int32_t *value"]}
	gocclParamGetI64: {section: "parameters", params: ["gocclParamHandle_t handle", "int64_t *value"]}
	gocclParamGetU8: {section: "parameters", params: ["gocclParamHandle_t handle", "uint8_t *value"]}
	gocclParamGetU16: {section: "parameters", params: ["gocclParamHandle_t handle", "uint16_t *value"]}
	gocclParamGetU32: {section: "parameters", params: ["gocclParamHandle_t handle", "uint32_t *value"]}
	gocclParamGetU64: {section: "parameters", params: ["gocclParamHandle_t handle", "uint64_t *value"]}
	gocclParamGetStr: {section: "parameters", params: ["gocclParamHandle_t handle", "const char **value"]}
	gocclParamGet: {
		section: "parameters", params: ["gocclParamHandle_t handle", "void *buff", "int capacity", "int *length"]
		doc: """
			Copies any parameter's value to buff, and sets *length to its size in bytes. A number has its own type, a boolean
			is one byte, a duration is an int64 of nanoseconds, and anything else is text with its NUL. If capacity is too
			small, only *length is set.
			"""
	}
	gocclParamGetParameter: {
		section: "parameters", params: ["const char *key", "const char **value", "int *length"]
		doc: "Gives any parameter as text, with secrets hidden. *length leaves out the NUL."
	}
	gocclParamGetAllParameterKeys: {
		section: "parameters", params: ["const char ***table", "int *length"]
		doc: """
			The first lists the keys, and the second prints the parameters to stderr. Both cover the parameters with the
			Published flag, or all of them if GOCCL_PARAM_DUMP_ALL is set.
			"""
	}
	gocclParamDumpAll: {section: "parameters"}
}

cFunctions: {
	pythonNewLocalId: {
		section: "python", params: ["gocclUniqueId *id", "const char *const *params"]
		doc: "These are ccl.NewLocalID and ccl.ExposeID. The second replaces *id."
	}
	pythonExposeId: {section: "python", params: ["gocclUniqueId *id", "const char *const *params"]}
	pythonCheckParams: {
		section: "python", params: ["const char *const *params"]
		doc: "Returns the error that an init would give for a bad parameter, in params or in the environment."
	}
	pythonNewKeyPair: {
		section: "python", params: ["pythonKey *private_key", "pythonKey *public_key"]
		doc: "These encrypt a unique id for its way through PyTorch's store."
	}
	pythonSealId: {section: "python", params: ["pythonSealedId *sealed", "const gocclUniqueId *id", "const pythonKey *public_key"]}
	pythonUnsealId: {section: "python", params: ["gocclUniqueId *id", "const pythonSealedId *sealed", "const pythonKey *private_key"]}
	pythonCopyOnFork: {
		section: "python", params: ["void *ptr", "size_t bytes"]
		doc: """
			Gives every child that is forked from now on a private copy of a whole block from gocclMemAlloc. It sets no
			last error.
			"""
	}
	pythonReleaseSnapshots: {
		section: "python", result: "void"
		doc: "Frees this process's share of the copies that were made for earlier forks."
	}
	pythonWorkWait: {
		section: "python", params: ["gocclWork_t work", "double seconds", "int cancels"]
		doc: """
			Is gocclWorkWait, or with cancels gocclWorkWaitOrCancel. It returns gocclInProgress if the interrupt check says so.
			A wait without limit withdraws the tokens that have been asked for, since its caller collects the result.
			"""
	}
	pythonWorkHasSucceeded: {
		section: "python", result: "int", params: ["gocclWork_t work"]
		doc: "Returns 1 if the work is known to have succeeded. It does not enter Go, and may return 0 for any work."
	}
	pythonWorkNotify: {
		section: "python", params: ["gocclWork_t work", "int fd", "uint64_t token"]
		doc: "Is gocclWorkNotify, but neither counts as waiting nor moves the work to the background thread."
	}
	pythonAttach: {
		section: "python"
		doc: """
			The package calls this before it moves any data. From now on, blocking sends are counted for pythonCloseIdle, and a
			started receive sets its envelope or status as soon as its work ends. Those must last until then, even if the work
			is destroyed.
			"""
	}
	pythonCommRecovers: {
		section: "python", params: [_comm, "int *recovers"]
		doc: "Gives 0 if recovery is off, so that all ranks take part in every collective that succeeds."
	}
	pythonCommDestroy: {
		section: "python", params: [_comm]
		doc: "Is gocclCommDestroy. It aborts the communicator if the interrupt check says so."
	}
	pythonCloseIdle: {
		section: "python", result: "void"
		doc: "Closes the communicators that have no send or collective in progress, and waits for none. It is for the end of the process."
	}
	pythonSetAside: {
		section: "python", result: "void", params: ["int aside"]
		doc: """
			With 1, sets the thread's last error and returned strings aside. With 0, brings them back. The calls in
			between, which are those of finalizers, then neither replace nor free them.
			"""
	}
	pythonSetTimeoutsBy: {
		section: "python", params: [_comm, "const gocclTimeouts_t *timeouts", "const char *node_setter", "const char *job_setter"]
		doc: "This is ccl.Comm.SetTimeoutsBy. A setter may be NULL."
	}
	pythonRefuse: {
		section: "python", params: [_comm, "gocclResult_t code", "const char *reason"]
		doc: "Fails the communicator on all ranks, and blames this one. code is gocclInvalidArgument or gocclAborted."
	}
	pythonApply: {
		section: "python", result: "const char *", params: ["void *acc", "const void *next", "size_t count", "void *callback"]
		doc: """
			A gocclRedFunc_t that calls callback(acc, next, count, &reason), and returns reason. The callback must set that to
			NULL to succeed, so one that a signal's handler has cut short counts as failed.
			"""
	}
	pythonOnBlocks: {
		section: "python"
		params: [
			"int collective", "const void *const *sendblocks", "const size_t *sendcounts", "void *const *recvblocks", "const size_t *recvcounts",
			"gocclDataType_t type", "gocclRedOp_t op", "int root", _comm, "gocclWork_t *work",
		]
		doc: """
			An all-gather, reduce-scatter, all-to-all, gather or scatter whose blocks each have their own address and count.
			collective is a number from collectives.h. A side has nranks entries if it has a block for each rank, and
			otherwise one. The lists are copied at once. A side that only the root has is ignored on other ranks, as are an op
			and a root that the collective lacks. An all-gather or a reduce-scatter with equal counts is the plain collective,
			and every other call is the v-variant. A block that is received may overlap no other, except that a side of one
			block may be this rank's own block of the other side. A communicator for a device refuses the call.
			"""
	}
	pythonCommForDevice: {
		section: "python", params: [_comm, "int index", "gocclComm_t *newcomm"]
		doc: """
			A collective. It makes a communicator whose calls take the memory of the CUDA device with that index, and end when
			they have run there. It has all-reduce, reduce, broadcast, all-gather and reduce-scatter, without v-variants. It
			starts with comm's timeouts.
			"""
	}
	pythonSetStream: {
		section: "python", params: [_comm, "size_t stream"]
		doc: "Sets the CUstream for the later calls on such a communicator. At first that is the default stream."
	}
}
