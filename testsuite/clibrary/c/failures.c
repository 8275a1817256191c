/* Bad handles and arguments, forks, dead ranks and interruptions. */
#include <math.h>
#include <signal.h>
#include <sys/wait.h>

#include "check.h"

static void refuse_handle(void *bad, gocclResult_t want) {
	gocclComm_t made = bad;
	gocclTimeouts_t timeouts = {1, 1, 1, 1};
	gocclUniqueId id = {{0}};
	gocclRedOp_t op;
	void *memory;
	const char *text;
	int n = 0;
	gocclResult_t got[] = {
		gocclAllReduce(&n, &n, 1, gocclInt32, gocclSum, bad, NULL), gocclBarrier(bad, NULL), gocclVerify(&n, 4, bad),
		gocclSend(&n, 1, gocclInt32, 0, bad, NULL), gocclCommCount(bad, &n), gocclCommUserRank(bad, &n), gocclCommLive(bad, &n, 1, &n),
		gocclCommSplit(bad, 0, 0, &made), gocclCommShrink(bad, &made), gocclCommGrow(bad, &made), gocclCommGrowById(bad, 1, id, &made),
		gocclRecvUpTo(&n, 1, gocclInt32, 0, 0, NULL, bad, NULL), gocclProbe(0, 0, NULL, bad, NULL), gocclTryProbe(0, 0, &n, NULL, bad),
		gocclSendRecv(&n, 1, 0, 0, &n, 1, 0, 0, gocclInt32, bad, NULL), gocclCommCheck(bad), gocclWorkCancel(bad), gocclWorkWaitOrCancel(bad, 0),
		gocclCommRevoke(bad), gocclCommAbort(bad), gocclCommDestroy(bad),
		gocclCommGetTimeouts(bad, &timeouts), gocclCommSetTimeouts(bad, &timeouts), gocclMemAlloc(&memory, 1, bad),
		gocclRedOpCreatePreMulSum(&op, &n, gocclInt32, bad), gocclRedOpDestroy(gocclSum, bad),
		gocclWorkWait(bad, -1), gocclWorkNotify(bad, 1, 0), gocclWorkLive(bad, &n, 1, &n), gocclWorkDestroy(bad),
		gocclParamGetI32(bad, &n), gocclParamGetStr(bad, &text), gocclParamGet(bad, &n, 4, &n),
	};
	for (size_t i = 0; i < sizeof got / sizeof *got; i++) CHECK(got[i] == want);
}

CASE(null_and_stale_handles) {
	gocclComm_t comm, next;
	gocclWork_t work;
	OK(gocclCommInit(&comm, NULL));
	OK(gocclCommDestroy(comm));
	OK(gocclCommInit(&next, NULL));
	refuse_handle(NULL, gocclInvalidArgument);
	refuse_handle(comm, gocclInvalidArgument);
	refuse_handle(&work, gocclInvalidArgument);
	OK(gocclBarrier(next, &work));
	FAILS(gocclBarrier((gocclComm_t)work, NULL), gocclInvalidArgument, "did not come from");
	FAILS(gocclWorkWait(work, NAN), gocclInvalidArgument, "NaN");
}

CASE(null_results) {
	gocclComm_t comm;
	gocclUniqueId id = {{0}};
	gocclRedOp_t op;
	int n;
	OK(gocclGetVersion(&n));
	CHECK(n == GOCCL_VERSION_CODE);
	OK(gocclCommInit(&comm, NULL));
	gocclResult_t got[] = {
		gocclGetVersion(NULL), gocclGetUniqueId(NULL), gocclCommInit(NULL, NULL), gocclCommInitAll(NULL, 1, NULL), gocclCommInitRank(NULL, 1, id, 0),
		gocclCommCount(comm, NULL), gocclCommLive(comm, NULL, 1, &n), gocclCommLive(comm, &n, 1, NULL), gocclMemAlloc(NULL, 1, comm),
		gocclCommGetTimeouts(comm, NULL), gocclCommSetTimeouts(comm, NULL), gocclRedOpCreatePreMulSum(&op, NULL, gocclInt32, comm),
		gocclGroupEndAsync(NULL), gocclParamBind(NULL, "GOCCL_RANK"), gocclParamGetParameter(NULL, NULL, NULL), gocclParamGetAllParameterKeys(NULL, &n),
		gocclTryProbe(0, 0, NULL, NULL, comm), gocclCommSplit(comm, 0, 0, NULL),
	};
	for (size_t i = 0; i < sizeof got / sizeof *got; i++) CHECK(got[i] == gocclInvalidArgument);
	FAILS(gocclCommInitRank(&comm, 1, id, 0), gocclInvalidArgument, "unique id");
	CHECK(!comm);
	FAILS(gocclCommInitAll(&comm, -1, NULL), gocclInvalidArgument, "-1");
	FAILS(gocclCommInit(&comm, PARAMS("GOCCL_ALGO")), gocclInvalidArgument, "KEY=VALUE");
	FAILS(gocclCommInit(&comm, PARAMS("GOCCL_ALGOS=Ring")), gocclInvalidArgument, "did you mean GOCCL_ALGO?");
	CHECK(strstr(gocclGetErrorString(gocclTimeout), "in time") && strstr(gocclGetErrorString(99), "unknown"));
}

#define FAILS_BOTH(call, phrase) \
	do { \
		gocclComm_t comms[2]; \
		OK(gocclCommInitAll(comms, 2, NULL)); \
		gocclComm_t comm = comms[0]; \
		FAILS(call, gocclInvalidArgument, phrase); \
		CHECK(gocclBarrier(comms[1], NULL) == gocclInvalidArgument && strstr(gocclGetLastError(NULL), phrase) && only_blames(0)); \
	} while (0)

CASE(bad_argument_fails_every_rank) {
	float x[4];
	FAILS_BOTH(gocclAllReduce(NULL, x, 1, gocclFloat, gocclSum, comm, NULL), "sendbuff is NULL");
	FAILS_BOTH(gocclAllGather(x, x, SIZE_MAX, gocclFloat, comm, NULL), "address space");
	FAILS_BOTH(gocclAllReduce(x, x, 1, 256 + gocclFloat, gocclSum, comm, NULL), "263 is not a data type");
	FAILS_BOTH(gocclAllReduce(x, x, 1, gocclFloat, 256, comm, NULL), "256 is not an op");
	FAILS_BOTH(gocclAllReduce(x, x, 1, gocclFloat, 99, comm, NULL), "not an op");
	FAILS_BOTH(gocclAllReduce(x, x, 1, gocclFloat, gocclBitOr, comm, NULL), "not an op for float32");
	FAILS_BOTH(gocclAllReduce(x, x + 1, 2, gocclFloat, gocclSum, comm, NULL), "overlaps");
	FAILS_BOTH(gocclBroadcast(x, x, 1, gocclFloat, 2, comm, NULL), "root is 2");
	FAILS_BOTH(gocclSendRecv(x, 2, 1, 0, x + 1, 2, 1, 0, gocclFloat, comm, NULL), "overlaps");
	FAILS_BOTH(gocclRecvUpTo(NULL, 1, gocclFloat, 1, 0, NULL, comm, NULL), "recvbuff is NULL");
	FAILS_BOTH(gocclProbe(2, 0, NULL, comm, NULL), "peer is 2");
	FAILS_BOTH(gocclAllGatherV(x, x, NULL, gocclFloat, comm, NULL), "counts is NULL");
	FAILS_BOTH(gocclAlltoAllV(x, x + 2, (size_t[]){1, SIZE_MAX}, (size_t[]){1, 1}, gocclFloat, comm, NULL), "address space");
}

static void differ(gocclComm_t comm, int rank, int n) {
	float x[2] = {0};
	if (rank == 0) {
		CHECK(!*gocclGetLastError(comm)); /* the main thread's is not this one's */
	}
	FAILS(gocclAllReduce(x, x, 1 + rank / (n - 1), gocclFloat, gocclSum, comm, NULL), gocclMismatch, "rank 2 passed 2 × float32");
	CHECK(only_blames(2));
}

CASE(each_thread_has_its_last_error) {
	FAILS(gocclBarrier(NULL, NULL), gocclInvalidArgument, "communicator is NULL");
	const char *mine = gocclGetLastError(NULL);
	on_threads(3, NULL, differ);
	CHECK(strstr(mine, "communicator is NULL"));
}

static int refused;

static void *wait_in_barrier(void *comm) {
	gocclResult_t result = gocclBarrier(comm, NULL);
	CHECK(result == gocclAborted || (result == gocclInvalidUsage && strstr(gocclGetLastError(NULL), "another goroutine")));
	__atomic_store_n(&refused, 1, __ATOMIC_SEQ_CST);
	return NULL;
}

CASE(abort_ends_another_threads_call) {
	gocclComm_t comms[2];
	pthread_t threads[2];
	int x = 0;
	OK(gocclCommInitAll(comms, 2, NULL));
	/* Once one of the two has been refused, the other is in the barrier. */
	for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, wait_in_barrier, comms[0]) == 0);
	while (!__atomic_load_n(&refused, __ATOMIC_SEQ_CST)) usleep(1000);
	CHECK(gocclCommDestroy(comms[0]) == gocclInvalidUsage);
	OK(gocclCommAbort(comms[0]));
	for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
	FAILS(gocclRecv(&x, 1, gocclInt32, 0, comms[1], NULL), gocclAborted, "rank 0 aborted");
}

CASE(timeouts) {
	gocclComm_t comms[2];
	gocclTimeouts_t limits;
	OK(gocclCommInitAll(comms, 2, PARAMS("GOCCL_TIMEOUT=op=1500ms")));
	OK(gocclCommGetTimeouts(comms[0], &limits));
	CHECK(limits.op == 1.5 && limits.node == 30 && limits.job == 1800 && limits.heartbeat == 1);
	limits.job = -1;
	FAILS(gocclCommSetTimeouts(comms[0], &limits), gocclInvalidArgument, "negative");
	limits.job = 0.05, limits.node = INFINITY;
	OK(gocclCommSetTimeouts(comms[0], &limits));
	FAILS(gocclBarrier(comms[0], NULL), gocclTimeout, "rank 1 did not arrive within 50ms, the job timeout set by gocclCommSetTimeouts");
}

static pthread_t checked_thread;

static int third_time(void *count) {
	CHECK(pthread_equal(pthread_self(), checked_thread));
	return ++*(int *)count % 3 == 0;
}

CASE(interrupt_check_ends_every_kind_of_wait) {
	gocclComm_t comms[2], made;
	gocclUniqueId id;
	gocclWork_t work;
	int checks = 0, x;
	checked_thread = pthread_self();
	OK(gocclSetInterruptCheck(third_time, &checks));
	OK(gocclGetUniqueId(&id));
	CHECK(gocclCommInitRank(&made, 2, id, 0) == gocclAborted);
	for (int kind = 0; kind < 7; kind++) {
		OK(gocclCommInitAll(comms, 2, kind == 6 ? PARAMS("GOCCL_RECOVERY_ENABLE=1") : NULL));
		if (kind == 1) OK(gocclBarrier(comms[0], &work));
		if (kind == 3) OK(gocclRecv(&x, 1, gocclInt32, 1, comms[0], &work));
		if (kind == 4) OK(gocclGroupStart());
		gocclResult_t result = kind == 5 ? gocclCommSplit(comms[0], 0, 0, &made)
			: kind == 2 || kind == 3 ? gocclRecv(&x, 1, gocclInt32, 1, comms[0], NULL) : gocclBarrier(comms[0], NULL);
		FAILS(kind == 4 ? gocclGroupEnd() : result, gocclAborted, "interrupted");
		CHECK(checks == 3 * (kind + 2));
	}
}

static void *wait_for_work(void *work) {
	usleep(20000); /* A thread that begins to wait takes over from the one that is waiting. */
	CHECK(gocclWorkWait(work, -1) == gocclAborted);
	return NULL;
}

CASE(interrupt_check_runs_while_another_thread_waits_for_work) {
	gocclComm_t comms[2];
	gocclWork_t work;
	pthread_t thread;
	int checks = 0, x, y;
	checked_thread = pthread_self();
	OK(gocclCommInitAll(comms, 2, PARAMS("GOCCL_TIMEOUT=job=10s")));
	OK(gocclSetInterruptCheck(third_time, &checks));
	OK(gocclRecv(&x, 1, gocclInt32, 1, comms[0], &work));
	CHECK(pthread_create(&thread, NULL, wait_for_work, work) == 0);
	FAILS(gocclRecv(&y, 1, gocclInt32, 1, comms[0], NULL), gocclAborted, "interrupted");
	OK(gocclCommCheck(comms[0]));
	FAILS(gocclBarrier(comms[0], NULL), gocclAborted, "interrupted");
	CHECK(pthread_join(thread, NULL) == 0);
}

CASE(forked_child_gets_errors) {
	gocclComm_t comms[2];
	gocclUniqueId id;
	gocclWork_t work;
	int status;
	OK(gocclCommInit(&comms[0], NULL));
	OK(gocclBarrier(comms[0], &work));
	OK(gocclWorkWait(work, -1));
	OK(gocclCommInitAll(comms, 2, NULL));
	for (int round = 0; round < 20; round++) {
		pid_t child = fork();
		if (child == 0) {
			refuse_handle(comms[0], gocclInvalidUsage);
			refuse_handle(work, gocclInvalidUsage);
			FAILS(gocclGetUniqueId(&id), gocclInvalidUsage, "forked");
			FAILS(gocclGroupStart(), gocclInvalidUsage, "forked");
			CHECK(strstr(gocclGetErrorString(gocclInvalidUsage), "not allowed"));
			exit(0);
		}
		CHECK(waitpid(child, &status, 0) == child && status == 0);
	}
	OK(gocclGroupStart());
	for (int r = 0; r < 2; r++) OK(gocclBarrier(comms[r], NULL));
	OK(gocclGroupEnd());
}

/* Each rank is a process that learns its place from variables that it sets itself. */
CASE(processes_outlive_a_killed_one) {
	const char *given = getenv("PLACE");
	if (!given) {
		int status;
		pid_t children[3];
		for (int r = 0; r < 3; r++) {
			setenv("PLACE", (char[]){'0' + r, 0}, 1);
			if ((children[r] = fork()) == 0) {
				execl("/proc/self/exe", "rank", __func__, NULL);
				_exit(1);
			}
		}
		for (int r = 0; r < 3; r++) CHECK(waitpid(children[r], &status, 0) > 0 && status == (r == 0 ? SIGKILL : 0));
		return;
	}
	gocclComm_t comm;
	int live[3], count, rank = atoi(given);
	float mean = rank;
	setenv("GOCCL_RANK", given, 1);
	setenv("GOCCL_SIZE", "3", 1);
	setenv("GOCCL_RECOVERY_ENABLE", "true", 1);
	OK(gocclCommInit(&comm, NULL));
	OK(gocclBarrier(comm, NULL));
	if (rank == 0) raise(SIGKILL);
	OK(gocclAllReduce(&mean, &mean, 1, gocclFloat, gocclAvg, comm, NULL));
	OK(gocclCommLive(comm, live, 3, &count));
	CHECK(mean == 1.5f && count == 2 && live[0] == 1 && live[1] == 2);
}
