/* Scans, the v-variants with a root, and reductions by a function. */
#include "check.h"

enum { RANKS = 3, K = 30000 };

static void scans(gocclComm_t comm, int rank, int n) {
	int mine = rank + 1, sum, lowest = 10 - rank;
	gocclWork_t work;
	OK(gocclScan(&mine, &sum, 1, gocclInt32, gocclSum, comm, NULL));
	CHECK(sum == mine * (mine + 1) / 2);
	OK(gocclExclusiveScan(&lowest, &lowest, 1, gocclInt32, gocclMin, comm, &work));
	OK(gocclWorkWait(work, -1));
	OK(gocclWorkDestroy(work));
	CHECK(lowest == (rank == 0 ? INT32_MAX : 11 - rank));

	gocclRedOp_t op;
	OK(gocclRedOpCreatePreMulSum(&op, &n, gocclInt32, comm));
	if (n > 1) return;
	FAILS(gocclScan(&mine, &sum, 1, gocclInt32, op, comm, NULL), gocclInvalidArgument, "a scan cannot use a PreMulSum op");
}

CASE(scans_give_prefixes) {
	on_threads(RANKS, NULL, scans);
	on_threads(1, NULL, scans);
}

static void uneven_blocks(gocclComm_t comm, int rank, int n) {
	const int root = 2, all[] = {1, 2, 3};
	const size_t counts[] = {2, 0, 1}, *known = rank == root ? counts : NULL;
	int mine[] = {-1, -1}, back[] = {0, 0, 0, -1};
	OK(gocclGroupStart());
	OK(gocclScatterV(rank == root ? all : NULL, known, mine, counts[rank], gocclInt32, root, comm, NULL));
	OK(gocclGatherV(mine, counts[rank], rank == root ? back : NULL, known, gocclInt32, root, comm, NULL));
	OK(gocclGroupEnd());
	CHECK(!memcmp(mine, (int[][2]){{1, 2}, {-1, -1}, {3, -1}}[rank], sizeof mine));
	CHECK(rank != root || !memcmp(back, (int[]){1, 2, 3, -1}, sizeof back));

	gocclResult_t result = gocclGatherV(mine, rank == 1 ? (size_t)n - 1 : counts[rank], back, known, gocclInt32, root, comm, NULL);
	FAILS(result ? result : gocclBarrier(comm, NULL), gocclMismatch, "rank 1 passed 2 × int32 for rank 2, which expected 0 × int32");
}

CASE(only_the_root_knows_all_counts) {
	on_threads(RANKS, NULL, uneven_blocks);
	on_threads(RANKS, PARAMS("GOCCL_SHM_DISABLE=1", "GOCCL_RECOVERY_ENABLE=1"), uneven_blocks);
}

typedef struct {
	double value;
	int64_t rank, unused;
} located;

/* On a tie the earlier rank stays, since acc is from the earlier ranks. */
static const char *min_loc(void *acc, const void *next, size_t bytes, void *refuses) {
	located *best = acc;
	const located *other = next;
	CHECK(bytes % sizeof *best == 0);
	for (size_t i = 0; i < bytes / sizeof *best; i++) {
		if (other[i].value < best[i].value) best[i] = other[i];
	}
	return *(int *)refuses ? "not today" : NULL;
}

static void minimum_and_location(gocclComm_t comm, int rank, int n) {
	const size_t bytes = K * sizeof(located);
	located *in = malloc(bytes), *out = malloc(bytes);
	int refuses = 0;
	gocclRedOp_t op;
	gocclWork_t work;
	FAILS(gocclRedOpCreate(&op, NULL, NULL, 1, comm), gocclInvalidArgument, "function is NULL");
	OK(gocclRedOpCreate(&op, min_loc, &refuses, sizeof(located), comm));
	for (int i = 0; i < K; i++) in[i] = (located){rank < i % n, rank, 0};

	OK(gocclAllReduce(in, out, bytes, gocclUint8, op, comm, NULL));
	for (int i = 0; i < K; i++) CHECK(out[i].value == 0 && out[i].rank == i % n);
	memset(out, 0xff, bytes);
	OK(gocclReduce(in, out, bytes, gocclUint8, op, 1, comm, NULL));
	for (int i = 0; i < K; i++) CHECK(out[i].rank == (rank == 1 ? i % n : -1));
	OK(gocclScan(in, out, bytes, gocclUint8, op, comm, NULL));
	for (int i = 0; i < K; i++) CHECK(out[i].rank == (i % n <= rank ? i % n : 0));
	OK(gocclExclusiveScan(in, out, bytes, gocclUint8, op, comm, NULL));
	for (int i = 0; i < K; i++) CHECK(out[i].rank == (i % n < rank ? i % n : 0));

	refuses = rank == 1;
	OK(gocclAllReduce(in, out, bytes, gocclUint8, op, comm, &work));
	OK(gocclRedOpDestroy(op, comm));
	FAILS(gocclWorkWait(work, -1), gocclAborted, "function failed on rank 1: not today");
	CHECK(only_blames(1));
	OK(gocclWorkDestroy(work));
	free(in);
	free(out);
}

CASE(reduction_by_a_function) {
	on_threads(RANKS, NULL, minimum_and_location);
	on_threads(RANKS, PARAMS("GOCCL_SHM_DISABLE=1", "GOCCL_RECOVERY_ENABLE=1"), minimum_and_location);
}
