/*
 * The entry points. Each finds its thread's state and passes it to Go, unless
 * this is a forked child, where Go's threads are gone and a call would hang.
 */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "_cgo_export.h"

/* Go's runtime already needs the initial-exec model, which saves a call of __tls_get_addr. */
static __thread thread_t self __attribute__((tls_model("initial-exec")));
static pthread_key_t exit_key;
static int has_exit_key;
static int forked; /* written in the child, before it can have a second thread */

static void note_fork(void) { forked = 1; }

static void end_thread(void *state) {
	thread_t *t = state;
	for (int i = 0; i < KEPT_SLOTS; i++) {
		free(t->kept[i]);
	}
	free(t->calls);
	*t = (thread_t){0};
}

__attribute__((constructor)) static void load(void) {
	has_exit_key = pthread_key_create(&exit_key, end_thread) == 0;
	pthread_atfork(NULL, NULL, note_fork);
}

static thread_t *thread(void) {
	if (!self.registered && has_exit_key) {
		self.registered = pthread_setspecific(exit_key, &self) == 0;
	}
	return &self;
}

#define GO(function, ...) (forked ? gocclInvalidUsage : (gocclResult_t)function(thread(), ##__VA_ARGS__))
#define IN(handle) ((uintptr_t)(handle))
#define OUT(place) ((uintptr_t *)(place))
#define CALL(...) make_call(&(call_t){__VA_ARGS__, .comm = IN(comm), .work = OUT(work)})
#define RECEIVE(...) .receive = (&(receive_t){__VA_ARGS__})

/*
 * Keeps a call of a group for Go to read later, and returns whether it has. Go must read a call at once if that has lists or an op
 * which the program may free before the group ends, or if it has a work to clear or no communicator.
 */
static int keep_unread(thread_t *t, const call_t *call) {
	if (call->blocks != EQUAL_BLOCKS || call->op >= FIRST_MADE_OP || call->work || !call->comm || t->unread == MOST_UNREAD) {
		return 0;
	}
	if (!t->calls) {
		t->calls = malloc(MOST_UNREAD * sizeof *t->calls);
	}
	if (!t->calls) {
		return 0;
	}
	unread_t *kept = &t->calls[t->unread++];
	kept->call = *call;
	if (call->receive) {
		kept->receive = *call->receive;
		kept->call.receive = &kept->receive;
	}
	return 1;
}

static gocclResult_t make_call(call_t *call) {
	if (self.depth == 0) {
		return GO(goCall, call);
	}
	return !forked && keep_unread(thread(), call) ? gocclSuccess : GO(goRecord, call);
}

const char *gocclGetLastError(gocclComm_t comm) {
	(void)comm;
	if (forked) {
		return "goccl: this process was forked after goccl was loaded, and cannot call it: fork first, or exec a program in the child";
	}
	return self.kept[KEPT_ERROR] ? self.kept[KEPT_ERROR] : "";
}

const int *gocclGetLastErrorRanks(int *count) {
	if (count) {
		*count = forked ? 0 : self.ranks;
	}
	return self.kept[KEPT_RANKS];
}

gocclResult_t gocclSetInterruptCheck(int (*check)(void *), void *arg) {
	if (forked) {
		return gocclInvalidUsage;
	}
	self.check = check;
	self.check_arg = arg;
	return gocclSuccess;
}

int interrupted(void) {
	int (*check)(void *) = self.check;
	if (!check) {
		return 0;
	}
	/* Calls that the check itself makes do not run it again. */
	static __thread int checking;
	if (checking) {
		return 0;
	}
	checking = 1;
	int answer = check(self.check_arg);
	checking = 0;
	return answer;
}

gocclResult_t gocclGetVersion(int *version) { return GO(goGetVersion, version); }

gocclResult_t gocclGetUniqueId(gocclUniqueId *id) { return gocclGetUniqueIdConfig(id, NULL); }

gocclResult_t gocclGetUniqueIdConfig(gocclUniqueId *id, const char *const *params) { return GO(goGetUniqueId, id, (char **)params); }

gocclResult_t gocclCommInitRank(gocclComm_t *comm, int nranks, gocclUniqueId id, int rank) {
	return gocclCommInitRankConfig(comm, nranks, id, rank, NULL);
}

gocclResult_t gocclCommInitRankConfig(gocclComm_t *comm, int nranks, gocclUniqueId id, int rank, const char *const *params) {
	return GO(goCommInitRank, OUT(comm), nranks, &id, rank, (char **)params);
}

gocclResult_t gocclCommInit(gocclComm_t *comm, const char *const *params) { return GO(goCommInit, OUT(comm), (char **)params); }

gocclResult_t gocclCommInitAll(gocclComm_t *comms, int nranks, const char *const *params) {
	return GO(goCommInitAll, OUT(comms), nranks, (char **)params);
}

gocclResult_t gocclCommSplit(gocclComm_t comm, int color, int key, gocclComm_t *newcomm) {
	return GO(goCommSplit, IN(comm), color, key, OUT(newcomm));
}

gocclResult_t gocclCommShrink(gocclComm_t comm, gocclComm_t *newcomm) { return GO(goCommShrink, IN(comm), OUT(newcomm)); }

gocclResult_t gocclCommGrow(gocclComm_t comm, gocclComm_t *newcomm) { return GO(goCommGrow, IN(comm), OUT(newcomm)); }

gocclResult_t gocclCommGrowById(gocclComm_t comm, int nranks, gocclUniqueId id, gocclComm_t *newcomm) {
	return GO(goCommGrowByID, IN(comm), nranks, &id, OUT(newcomm));
}

gocclResult_t gocclCommRevoke(gocclComm_t comm) { return GO(goCommRevoke, IN(comm)); }

gocclResult_t gocclCommCheck(gocclComm_t comm) { return GO(goCommCheck, IN(comm)); }

gocclResult_t gocclCommDestroy(gocclComm_t comm) { return GO(goCommDestroy, IN(comm)); }

gocclResult_t gocclCommAbort(gocclComm_t comm) {
	gocclResult_t result = gocclCommRevoke(comm);
	return result == gocclSuccess ? gocclCommDestroy(comm) : result;
}

gocclResult_t gocclCommCount(gocclComm_t comm, int *count) { return GO(goCommCount, IN(comm), count); }

gocclResult_t gocclCommUserRank(gocclComm_t comm, int *rank) { return GO(goCommUserRank, IN(comm), rank); }

gocclResult_t gocclCommLive(gocclComm_t comm, int *ranks, int capacity, int *count) { return GO(goCommLive, IN(comm), ranks, capacity, count); }

gocclResult_t gocclCommGetTimeouts(gocclComm_t comm, gocclTimeouts_t *timeouts) { return GO(goCommGetTimeouts, IN(comm), timeouts); }

gocclResult_t gocclCommSetTimeouts(gocclComm_t comm, const gocclTimeouts_t *timeouts) {
	return GO(goCommSetTimeouts, IN(comm), (gocclTimeouts_t *)timeouts);
}

gocclResult_t gocclMemAlloc(void **ptr, size_t bytes, gocclComm_t comm) { return GO(goMemAlloc, OUT(ptr), bytes, IN(comm)); }

gocclResult_t gocclMemFree(void *ptr) {
	end_copy_on_fork(ptr);
	return GO(goMemFree, &ptr);
}

gocclResult_t gocclRedOpCreatePreMulSum(gocclRedOp_t *op, const void *scalar, gocclDataType_t type, gocclComm_t comm) {
	return GO(goRedOpCreatePreMulSum, op, (void *)scalar, type, IN(comm));
}

gocclResult_t gocclRedOpCreate(gocclRedOp_t *op, gocclRedFunc_t function, void *user, size_t width, gocclComm_t comm) {
	return GO(goRedOpCreate, op, IN(function), IN(user), width, IN(comm));
}

const char *apply_function(uintptr_t function, void *acc, const void *next, size_t count, uintptr_t user) {
	return ((gocclRedFunc_t)function)(acc, next, count, (void *)user);
}

const char *pythonApply(void *acc, const void *next, size_t count, void *callback) {
	const char *reason = "it was interrupted";
	((void (*)(void *, const void *, size_t, const char **))callback)(acc, next, count, &reason);
	return reason;
}

gocclResult_t gocclRedOpDestroy(gocclRedOp_t op, gocclComm_t comm) { return GO(goRedOpDestroy, op, IN(comm)); }

gocclResult_t gocclTypeCreateStruct(gocclDataType_t *type, size_t size, const gocclField_t *fields, int nfields) {
	return GO(goTypeCreateStruct, type, size, (gocclField_t *)fields, nfields);
}

gocclResult_t gocclAllReduce(const void *send, void *recv, size_t count, gocclDataType_t type, gocclRedOp_t op, gocclComm_t comm, gocclWork_t *work) {
	return CALL(ALL_REDUCE, type, op, .send = send, .recv = recv, .count = count);
}

gocclResult_t gocclReduce(const void *send, void *recv, size_t count, gocclDataType_t type, gocclRedOp_t op, int root, gocclComm_t comm, gocclWork_t *work) {
	return CALL(REDUCE, type, op, .root = root, .send = send, .recv = recv, .count = count);
}

gocclResult_t gocclBroadcast(const void *send, void *recv, size_t count, gocclDataType_t type, int root, gocclComm_t comm, gocclWork_t *work) {
	return CALL(BROADCAST, type, .root = root, .send = send, .recv = recv, .count = count);
}

gocclResult_t gocclAllGather(const void *send, void *recv, size_t count, gocclDataType_t type, gocclComm_t comm, gocclWork_t *work) {
	return CALL(ALL_GATHER, type, .send = send, .recv = recv, .count = count);
}

gocclResult_t gocclReduceScatter(const void *send, void *recv, size_t count, gocclDataType_t type, gocclRedOp_t op, gocclComm_t comm, gocclWork_t *work) {
	return CALL(REDUCE_SCATTER, type, op, .send = send, .recv = recv, .count = count);
}

gocclResult_t gocclAlltoAll(const void *send, void *recv, size_t count, gocclDataType_t type, gocclComm_t comm, gocclWork_t *work) {
	return CALL(ALL_TO_ALL, type, .send = send, .recv = recv, .count = count);
}

gocclResult_t gocclGather(const void *send, void *recv, size_t count, gocclDataType_t type, int root, gocclComm_t comm, gocclWork_t *work) {
	return CALL(GATHER, type, .root = root, .send = send, .recv = recv, .count = count);
}

gocclResult_t gocclScatter(const void *send, void *recv, size_t count, gocclDataType_t type, int root, gocclComm_t comm, gocclWork_t *work) {
	return CALL(SCATTER, type, .root = root, .send = send, .recv = recv, .count = count);
}

gocclResult_t gocclAllGatherV(const void *send, void *recv, const size_t *counts, gocclDataType_t type, gocclComm_t comm, gocclWork_t *work) {
	return CALL(ALL_GATHER, type, .send = send, .recv = recv, .recvcounts = counts, .blocks = V_VARIANT);
}

gocclResult_t gocclReduceScatterV(const void *send, void *recv, const size_t *counts, gocclDataType_t type, gocclRedOp_t op, gocclComm_t comm, gocclWork_t *work) {
	return CALL(REDUCE_SCATTER, type, op, .send = send, .recv = recv, .sendcounts = counts, .blocks = V_VARIANT);
}

gocclResult_t gocclAlltoAllV(const void *send, void *recv, const size_t *sendcounts, const size_t *recvcounts, gocclDataType_t type, gocclComm_t comm, gocclWork_t *work) {
	return CALL(ALL_TO_ALL, type, .send = send, .recv = recv, .sendcounts = sendcounts, .recvcounts = recvcounts, .blocks = V_VARIANT);
}

gocclResult_t gocclGatherV(const void *send, size_t sendcount, void *recv, const size_t *recvcounts, gocclDataType_t type, int root, gocclComm_t comm, gocclWork_t *work) {
	return CALL(GATHER, type, .root = root, .send = send, .recv = recv, .count = sendcount, .recvcounts = recvcounts, .blocks = V_VARIANT);
}

gocclResult_t gocclScatterV(const void *send, const size_t *sendcounts, void *recv, size_t recvcount, gocclDataType_t type, int root, gocclComm_t comm, gocclWork_t *work) {
	return CALL(SCATTER, type, .root = root, .send = send, .recv = recv, .count = recvcount, .sendcounts = sendcounts, .blocks = V_VARIANT);
}

gocclResult_t gocclScan(const void *send, void *recv, size_t count, gocclDataType_t type, gocclRedOp_t op, gocclComm_t comm, gocclWork_t *work) {
	return CALL(SCAN, type, op, .send = send, .recv = recv, .count = count);
}

gocclResult_t gocclExclusiveScan(const void *send, void *recv, size_t count, gocclDataType_t type, gocclRedOp_t op, gocclComm_t comm, gocclWork_t *work) {
	return CALL(EXCLUSIVE_SCAN, type, op, .send = send, .recv = recv, .count = count);
}

gocclResult_t gocclBarrier(gocclComm_t comm, gocclWork_t *work) { return CALL(BARRIER, gocclUint8); }

gocclResult_t gocclVerify(const void *buff, size_t bytes, gocclComm_t comm) { return gocclVerifyElements(buff, bytes, gocclUint8, comm); }

gocclResult_t gocclVerifyElements(const void *buff, size_t count, gocclDataType_t type, gocclComm_t comm) {
	return GO(goVerify, (void **)&buff, count, type, IN(comm));
}

gocclResult_t gocclSend(const void *send, size_t count, gocclDataType_t type, int peer, gocclComm_t comm, gocclWork_t *work) {
	return gocclSendTagged(send, count, type, peer, 0, comm, work);
}

gocclResult_t gocclRecv(void *recv, size_t count, gocclDataType_t type, int peer, gocclComm_t comm, gocclWork_t *work) {
	return gocclRecvTagged(recv, count, type, peer, 0, NULL, comm, work);
}

gocclResult_t gocclSendTagged(const void *send, size_t count, gocclDataType_t type, int peer, int tag, gocclComm_t comm, gocclWork_t *work) {
	return CALL(SEND, type, .root = peer, .tag = tag, .send = send, .count = count);
}

gocclResult_t gocclRecvTagged(void *recv, size_t count, gocclDataType_t type, int peer, int tag, gocclEnvelope_t *from, gocclComm_t comm, gocclWork_t *work) {
	return CALL(RECV, type, .root = peer, .tag = tag, .recv = recv, RECEIVE(PLAIN, .count = count, .from = from));
}

gocclResult_t gocclRecvUpTo(void *recv, size_t count, gocclDataType_t type, int peer, int tag, gocclStatus_t *status, gocclComm_t comm, gocclWork_t *work) {
	return CALL(RECV, type, .root = peer, .tag = tag, .recv = recv, RECEIVE(UP_TO, .count = count, .status = status));
}

gocclResult_t gocclProbe(int peer, int tag, gocclStatus_t *status, gocclComm_t comm, gocclWork_t *work) {
	return CALL(RECV, gocclUint8, .root = peer, .tag = tag, RECEIVE(PROBE, .status = status));
}

gocclResult_t gocclTryProbe(int peer, int tag, int *found, gocclStatus_t *status, gocclComm_t comm) {
	return GO(goTryProbe, &(call_t){RECV, gocclUint8, .root = peer, .tag = tag, RECEIVE(PROBE, .status = status), .comm = IN(comm)}, found);
}

gocclResult_t gocclSendRecv(const void *send, size_t sendcount, int dest, int sendtag, void *recv, size_t recvcount, int source, int recvtag,
	gocclDataType_t type, gocclComm_t comm, gocclWork_t *work) {
	return CALL(SEND, type, .root = dest, .tag = sendtag, .send = send, .count = sendcount,
		.recv = recv, RECEIVE(SEND_RECV, .peer = source, .tag = recvtag, .count = recvcount));
}

gocclResult_t gocclGroupStart(void) {
	if (forked) {
		return gocclInvalidUsage;
	}
	self.depth++;
	return gocclSuccess;
}

gocclResult_t gocclGroupEnd(void) {
	if (self.depth > 1 && !forked) {
		self.depth--;
		return gocclSuccess;
	}
	return GO(goGroupEnd);
}

gocclResult_t gocclGroupEndAsync(gocclWork_t *work) { return GO(goGroupEndAsync, OUT(work)); }

uintptr_t work_cells[WORK_CELLS];

static uintptr_t *cell_of(gocclWork_t work) { return &work_cells[IN(work) / HANDLE_KINDS % WORK_CELLS]; }

/* Returns what the work's cell holds in a state. */
static uintptr_t in_state(gocclWork_t work, uintptr_t state) { return IN(work) - CELL_HANDLE + state; }

static int is_in_state(gocclWork_t work, uintptr_t state) {
	return IN(work) % HANDLE_KINDS == CELL_HANDLE && !forked && __atomic_load_n(cell_of(work), __ATOMIC_ACQUIRE) == in_state(work, state);
}

static int has_succeeded(gocclWork_t work) { return is_in_state(work, CELL_SUCCEEDED); }

/* Returns 1 if the work was in that state, and this call has destroyed it. */
static int free_cell(gocclWork_t work, uintptr_t state) {
	return is_in_state(work, state) && __sync_bool_compare_and_swap(cell_of(work), in_state(work, state), in_state(work, CELL_FREE));
}

static gocclResult_t wait_for(gocclWork_t work, double seconds, int cancels, int is_interruptible) {
	if (has_succeeded(work) && !isnan(seconds)) {
		return gocclSuccess;
	}
	return GO(goWorkWait, IN(work), seconds, cancels, is_interruptible);
}

gocclResult_t gocclWorkWait(gocclWork_t work, double seconds) { return wait_for(work, seconds, 0, 0); }

gocclResult_t gocclWorkWaitOrCancel(gocclWork_t work, double seconds) { return wait_for(work, seconds, 1, 0); }

gocclResult_t gocclWorkCancel(gocclWork_t work) { return GO(goWorkCancel, IN(work)); }

gocclResult_t gocclWorkNotify(gocclWork_t work, int fd, uint64_t token) { return GO(goWorkNotify, IN(work), fd, token, 1); }

gocclResult_t gocclWorkLive(gocclWork_t work, int *ranks, int capacity, int *count) { return GO(goWorkLive, IN(work), ranks, capacity, count); }

gocclResult_t gocclWorkDestroy(gocclWork_t work) {
	/* The states are tried in the order in which a work goes through them. */
	if (free_cell(work, CELL_STARTED) || free_cell(work, CELL_SUCCEEDED)) {
		return gocclSuccess;
	}
	return GO(goWorkDestroy, IN(work));
}

gocclResult_t gocclParamBind(gocclParamHandle_t *handle, const char *key) { return GO(goParamBind, OUT(handle), (char *)key); }

gocclResult_t gocclParamGetI8(gocclParamHandle_t handle, int8_t *value) { return GO(goParamGetNumber, IN(handle), value, gocclInt8); }

gocclResult_t gocclParamGetI16(gocclParamHandle_t handle, int16_t *value) { return GO(goParamGetNumber, IN(handle), value, gocclInt16); }

gocclResult_t gocclParamGetI32(gocclParamHandle_t handle, int32_t *value) { return GO(goParamGetNumber, IN(handle), value, gocclInt32); }

gocclResult_t gocclParamGetI64(gocclParamHandle_t handle, int64_t *value) { return GO(goParamGetNumber, IN(handle), value, gocclInt64); }

gocclResult_t gocclParamGetU8(gocclParamHandle_t handle, uint8_t *value) { return GO(goParamGetNumber, IN(handle), value, gocclUint8); }

gocclResult_t gocclParamGetU16(gocclParamHandle_t handle, uint16_t *value) { return GO(goParamGetNumber, IN(handle), value, gocclUint16); }

gocclResult_t gocclParamGetU32(gocclParamHandle_t handle, uint32_t *value) { return GO(goParamGetNumber, IN(handle), value, gocclUint32); }

gocclResult_t gocclParamGetU64(gocclParamHandle_t handle, uint64_t *value) { return GO(goParamGetNumber, IN(handle), value, gocclUint64); }

gocclResult_t gocclParamGetStr(gocclParamHandle_t handle, const char **value) { return GO(goParamGetStr, IN(handle), (char **)value); }

gocclResult_t gocclParamGet(gocclParamHandle_t handle, void *buff, int capacity, int *length) { return GO(goParamGet, IN(handle), buff, capacity, length); }

gocclResult_t gocclParamGetParameter(const char *key, const char **value, int *length) {
	return GO(goParamGetParameter, (char *)key, (char **)value, length);
}

gocclResult_t gocclParamGetAllParameterKeys(const char ***table, int *length) { return GO(goParamGetAllParameterKeys, (char ***)table, length); }

gocclResult_t gocclParamDumpAll(void) { return GO(goParamDumpAll); }

/* The rest are declared in python.h. */

gocclResult_t pythonNewLocalId(gocclUniqueId *id, const char *const *params) { return GO(goNewLocalID, id, (char **)params); }

gocclResult_t pythonExposeId(gocclUniqueId *id, const char *const *params) { return GO(goExposeID, id, (char **)params); }

gocclResult_t pythonCheckParams(const char *const *params) { return GO(goCheckParams, (char **)params); }

gocclResult_t pythonNewKeyPair(pythonKey *private_key, pythonKey *public_key) { return GO(goNewKeyPair, private_key, public_key); }

gocclResult_t pythonSealId(pythonSealedId *sealed, const gocclUniqueId *id, const pythonKey *public_key) {
	return GO(goSealID, sealed, (gocclUniqueId *)id, (pythonKey *)public_key);
}

gocclResult_t pythonUnsealId(gocclUniqueId *id, const pythonSealedId *sealed, const pythonKey *private_key) {
	return GO(goUnsealID, id, (pythonSealedId *)sealed, (pythonKey *)private_key);
}

gocclResult_t pythonWorkWait(gocclWork_t work, double seconds, int cancels) { return wait_for(work, seconds, cancels, 1); }

int pythonWorkHasSucceeded(gocclWork_t work) { return has_succeeded(work); }

gocclResult_t pythonAttach(void) { return GO(goAttachPython); }

gocclResult_t pythonCommRecovers(gocclComm_t comm, int *recovers) { return GO(goCommRecovers, IN(comm), recovers); }

gocclResult_t pythonWorkNotify(gocclWork_t work, int fd, uint64_t token) { return GO(goWorkNotify, IN(work), fd, token, 0); }

gocclResult_t pythonCommDestroy(gocclComm_t comm) { return GO(goDestroyInterruptibly, IN(comm)); }

void pythonCloseIdle(void) { (void)GO(goCloseIdle); }

gocclResult_t pythonRefuse(gocclComm_t comm, gocclResult_t code, const char *reason) { return GO(goRefuse, IN(comm), code, (char *)reason); }

gocclResult_t pythonSetTimeoutsBy(gocclComm_t comm, const gocclTimeouts_t *timeouts, const char *node_setter, const char *job_setter) {
	return GO(goSetTimeoutsBy, IN(comm), (gocclTimeouts_t *)timeouts, (char *)node_setter, (char *)job_setter);
}

gocclResult_t pythonCommForDevice(gocclComm_t comm, int index, gocclComm_t *newcomm) { return GO(goCommForDevice, IN(comm), index, OUT(newcomm)); }

gocclResult_t pythonSetStream(gocclComm_t comm, size_t stream) { return GO(goSetStream, IN(comm), stream); }

gocclResult_t pythonOnBlocks(int collective, const void *const *sendblocks, const size_t *sendcounts, void *const *recvblocks, const size_t *recvcounts,
	gocclDataType_t type, gocclRedOp_t op, int root, gocclComm_t comm, gocclWork_t *work) {
	return CALL(collective, type, op, .root = root, .send = sendblocks, .recv = (void *)recvblocks, .sendcounts = sendcounts, .recvcounts = recvcounts,
		.blocks = SEPARATE_BLOCKS);
}

void pythonSetAside(int aside) {
	static __thread thread_t saved;
	thread_t *from = aside ? &self : &saved, *to = aside ? &saved : &self;
	for (int i = 0; i < KEPT_SLOTS; i++) {
		free(to->kept[i]);
		to->kept[i] = from->kept[i];
		from->kept[i] = NULL;
	}
	to->ranks = from->ranks;
	from->ranks = 0;
}
