/* The calls that move data. */
#include "check.h"

enum { K = 5000, RANKS = 3 };

/* value is element i of the block that a rank has for another. */
static int value(int from, int to, int i) { return 1000000 * from + 10000 * to + i; }
static int total(int to, int i) { return value(0, to, i) + value(1, to, i) + value(2, to, i); }

/* Each call is made blocking, started, or in a group. */
static int manner;
static __thread gocclWork_t work;
#define WORK (manner == 1 ? &work : NULL)
#define MAKE(call) \
	do { \
		memset(out, 0xff, sizeof out); \
		if (manner == 2) OK(gocclGroupStart()); \
		OK(call); \
		if (manner == 2) OK(gocclGroupEnd()); \
		if (manner == 1) { \
			OK(gocclWorkWait(work, -1)); \
			OK(gocclWorkDestroy(work)); \
		} \
	} while (0)
#define EACH(count, condition) for (int i = 0; i < (int)(count); i++) CHECK(condition)

static void even_calls(gocclComm_t comm, int rank, int n) {
	int in[RANKS * K], out[RANKS * K];
	for (int i = 0; i < n * K; i++) in[i] = value(rank, i / K, i % K);

	MAKE(gocclAllReduce(in, out, K, gocclInt32, gocclSum, comm, WORK));
	EACH(K + 1, out[i] == (i < K ? total(0, i) : -1));
	MAKE(gocclReduce(in, rank == 1 ? out : NULL, K, gocclInt32, gocclMax, 1, comm, WORK));
	EACH(K, out[i] == (rank == 1 ? value(2, 0, i) : -1));
	MAKE(gocclBroadcast(rank == 2 ? in : (void *)1, out, K, gocclInt32, 2, comm, WORK));
	EACH(K, out[i] == value(2, 0, i));
	MAKE(gocclAllGather(in, out, K, gocclInt32, comm, WORK));
	EACH(n * K, out[i] == value(i / K, 0, i % K));
	MAKE(gocclReduceScatter(in, out, K, gocclInt32, gocclSum, comm, WORK));
	EACH(K, out[i] == total(rank, i));
	MAKE(gocclAlltoAll(in, out, K, gocclInt32, comm, WORK));
	EACH(n * K, out[i] == value(i / K, rank, i % K));
	MAKE(gocclGather(in, rank == 1 ? out : NULL, K, gocclInt32, 1, comm, WORK));
	EACH(n * K, out[i] == (rank == 1 ? value(i / K, 0, i % K) : -1));
	MAKE(gocclScatter(rank == 1 ? in : NULL, out, K, gocclInt32, 1, comm, WORK));
	EACH(K, out[i] == value(1, rank, i));
	MAKE(gocclAllReduce((void *)4, NULL, 0, gocclInt32, gocclSum, comm, WORK));
	MAKE(gocclBarrier(comm, WORK));
}

static void uneven_calls(gocclComm_t comm, int rank, int n) {
	int in[9], out[9];
	size_t counts[] = {2, 0, 1}, mine[] = {rank, rank, rank}, theirs[] = {0, 1, 2};
	for (int i = 0; i < n * n; i++) in[i] = 10 * rank + i;

	MAKE(gocclAllGatherV(in, out, counts, gocclInt32, comm, WORK));
	CHECK(!memcmp(out, (int[]){0, 1, 20, -1}, sizeof(int[4])));
	MAKE(gocclReduceScatterV(in, out, counts, gocclInt32, gocclSum, comm, WORK));
	CHECK(!memcmp(out, (int[][2]){{30, 33}, {-1, -1}, {36, -1}}[rank], sizeof(int[2])));
	MAKE(gocclAlltoAllV(in, out, mine, theirs, gocclInt32, comm, WORK));
	CHECK(!memcmp(out, (int[]){10 + rank, 20 + 2 * rank, 21 + 2 * rank, -1}, sizeof(int[4])));
}

static void scaled_calls(gocclComm_t comm, int rank, int n) {
	float in[] = {1, 2, 3}, out[3], factor = 0.5f * rank;
	gocclRedOp_t op;
	OK(gocclRedOpCreatePreMulSum(&op, &factor, gocclFloat, comm));
	MAKE(gocclAllReduce(in, out, n, gocclFloat, op, comm, WORK));
	EACH(n, out[i] == 1.5f * in[i]);
	MAKE(gocclReduce(in, out, 1, gocclFloat, op, 0, comm, WORK));
	CHECK(rank != 0 || out[0] == 1.5f);
	MAKE(gocclReduceScatter(in, out, 1, gocclFloat, op, comm, WORK));
	CHECK(out[0] == 1.5f * in[rank]);
	OK(gocclRedOpDestroy(op, comm));
	FAILS(gocclRedOpDestroy(op, comm), gocclInvalidArgument, "destroyed");
}

static void transfers(gocclComm_t comm, int rank, int n) {
	int out[1];
	gocclEnvelope_t from = {-1, -1};
	if (rank > 0) {
		MAKE(gocclSendTagged(&rank, 1, gocclInt32, 0, 40 + rank, comm, WORK));
		MAKE(gocclRecv(out, 1, gocclInt32, 0, comm, WORK));
		CHECK(out[0] == n);
		return;
	}
	MAKE(gocclRecvTagged(out, 1, gocclInt32, GOCCL_ANY_SOURCE, 42, &from, comm, WORK));
	CHECK(out[0] == 2 && from.rank == 2 && from.tag == 42);
	MAKE(gocclRecvTagged(out, 1, gocclInt32, 1, GOCCL_ANY_TAG, &from, comm, WORK));
	CHECK(out[0] == 1 && from.rank == 1 && from.tag == 41);
	for (int peer = 1; peer < n; peer++) MAKE(gocclSend(&n, 1, gocclInt32, peer, comm, WORK));
}

static int never(void *arg) { return arg != NULL; }

/* With an interrupt check, blocking calls take other paths. */
static void all_calls(gocclComm_t comm, int rank, int n) {
	for (int checked = 0; checked < 2; checked++) {
		OK(gocclSetInterruptCheck(checked ? never : NULL, NULL));
		even_calls(comm, rank, n);
		uneven_calls(comm, rank, n);
		scaled_calls(comm, rank, n);
		transfers(comm, rank, n);
	}
}

CASE(every_call_in_every_manner) {
	for (manner = 0; manner < 3; manner++) {
		on_threads(RANKS, NULL, all_calls);
		on_threads(RANKS, PARAMS("GOCCL_SHM_DISABLE=1", "GOCCL_RECOVERY_ENABLE=1"), all_calls);
	}
}

static void types(gocclComm_t comm, int rank, int n) {
	(void)n;
	/* The numbers are NCCL's, written out so that the header can disagree. The bits are those of 1 or -1, 2, their sum and their maximum. */
	static const struct { int named, number, size; uint64_t in[2], sum, max; } rows[] = {
		{gocclInt8, 0, 1, {0xff, 2}, 1, 2},
		{gocclUint8, 1, 1, {0xff, 2}, 1, 0xff},
		{gocclInt32, 2, 4, {0xffffffff, 2}, 1, 2},
		{gocclUint32, 3, 4, {0xffffffff, 2}, 1, 0xffffffff},
		{gocclInt64, 4, 8, {UINT64_MAX, 2}, 1, 2},
		{gocclUint64, 5, 8, {UINT64_MAX, 2}, 1, UINT64_MAX},
		{gocclHalf, 6, 2, {0x3c00, 0x4000}, 0x4200, 0x4000},
		{gocclFloat, 7, 4, {0x3f800000, 0x40000000}, 0x40400000, 0x40000000},
		{gocclDouble, 8, 8, {0x3ffULL << 52, 0x400ULL << 52}, 0x4008ULL << 48, 0x400ULL << 52},
		{gocclBfloat16, 9, 2, {0x3f80, 0x4000}, 0x4040, 0x4000},
		{gocclFloat8e4m3, 10, 1, {0x38, 0x40}, 0x44, 0x40},
		{gocclFloat8e5m2, 11, 1, {0x3c, 0x40}, 0x42, 0x40},
		{gocclInt16, 12, 2, {0xffff, 2}, 1, 2},
		{gocclUint16, 13, 2, {0xffff, 2}, 1, 0xffff},
	};
	for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
		uint64_t sum = 0, max = 0;
		OK(gocclAllReduce(&rows[i].in[rank], &sum, 1, rows[i].number, 0, comm, NULL));
		OK(gocclAllReduce(&rows[i].in[rank], &max, 1, rows[i].number, 2, comm, NULL));
		CHECK(rows[i].named == rows[i].number && sum == rows[i].sum && max == rows[i].max);
	}
}

CASE(every_type) { on_threads(2, NULL, types); }

static void allocated(gocclComm_t comm, int rank, int n) {
	enum { COUNT = 1 << 20 };
	float *data;
	OK(gocclMemAlloc((void **)&data, COUNT * sizeof *data, comm));
	for (int i = 0; i < COUNT; i++) data[i] += rank;
	FAILS(gocclVerify(data, COUNT, comm), gocclInconsistentData, "rank 1");
	OK(gocclAllReduce(data, data, COUNT, gocclFloat, gocclAvg, comm, NULL));
	EACH(COUNT, data[i] == (n - 1) / 2.0f);
	OK(gocclVerify(data, COUNT, comm));
	OK(gocclMemFree(data));
	CHECK(gocclMemFree(&rank) == gocclInvalidArgument);
	OK(gocclMemFree(NULL));
	CHECK(gocclMemAlloc((void **)&data, SIZE_MAX, comm) == gocclOutOfMemory && !data);
}

CASE(allocated_memory) { on_threads(2, NULL, allocated); }
