/* Groups, work handles, and communicators that come of others. */
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "check.h"

CASE(one_thread_drives_all_ranks) {
	enum { N = 4, COUNT = 1 << 20 };
	static int out[N][COUNT], in[N][COUNT];
	gocclUniqueId id;
	gocclComm_t comms[N], halves[N], wholes[N];
	int sums[N], size, place;
	OK(gocclGetUniqueId(&id));
	OK(gocclGroupStart());
	for (int r = 0; r < N; r++) OK(gocclCommInitRank(&comms[r], N, id, r));
	OK(gocclGroupEnd());

	OK(gocclGroupStart());
	for (int r = 0; r < N; r++) {
		OK(gocclCommSplit(comms[r], r == 3 ? GOCCL_SPLIT_NOCOLOR : r % 2, -r, &halves[r]));
		OK(gocclCommSplit(comms[r], 0, 0, &wholes[r]));
	}
	OK(gocclGroupEnd());
	OK(gocclCommCount(halves[0], &size));
	OK(gocclCommUserRank(halves[0], &place));
	CHECK(size == 2 && place == 1 && !halves[3] && wholes[3]);

	OK(gocclGroupStart());
	for (int r = 0; r < N; r++) {
		sums[r] = out[r][COUNT - 1] = r;
		OK(gocclGroupStart());
		OK(gocclSend(out[r], COUNT, gocclInt32, (r + 1) % N, comms[r], NULL));
		OK(gocclRecv(in[r], COUNT, gocclInt32, (r + N - 1) % N, comms[r], NULL));
		OK(gocclGroupEnd());
		OK(gocclAllReduce(&sums[r], &sums[r], 1, gocclInt32, gocclSum, comms[r], NULL));
	}
	OK(gocclGroupEnd());
	for (int r = 0; r < N; r++) CHECK(sums[r] == 6 && in[r][COUNT - 1] == (r + N - 1) % N);
}

CASE(work_runs_in_the_background) {
	gocclComm_t comms[2];
	gocclWork_t work;
	int a = 1, b = 2, live[2], count, fd = eventfd(0, 0);
	uint64_t token;
	OK(gocclCommInitAll(comms, 2, NULL));
	OK(gocclGroupStart());
	OK(gocclAllReduce(&a, &a, 1, gocclInt32, gocclSum, comms[0], NULL));
	OK(gocclGroupEndAsync(&work));
	OK(gocclWorkNotify(work, fd, 77));
	FAILS(gocclWorkNotify(work, -1, 0), gocclInvalidArgument, "not open");
	CHECK(gocclWorkWait(work, 0) == gocclInProgress && gocclWorkWait(work, 0.01) == gocclInProgress);
	CHECK(gocclWorkLive(work, live, 2, &count) == gocclInProgress);

	OK(gocclAllReduce(&b, &b, 1, gocclInt32, gocclSum, comms[1], NULL));
	CHECK(read(fd, &token, sizeof token) == sizeof token && token == 77);
	OK(gocclWorkWait(work, 0));
	CHECK(a == 3 && b == 3);
	FAILS(gocclWorkLive(work, live, 1, &count), gocclInvalidArgument, "there are 2");
	OK(gocclWorkLive(work, live, count, &count));
	CHECK(count == 2 && live[0] == 0 && live[1] == 1);
	OK(gocclWorkDestroy(work));
	FAILS(gocclWorkWait(work, 0), gocclInvalidArgument, "destroyed");
}

CASE(polling_alone_ends_the_work) {
	gocclComm_t comms[2];
	gocclWork_t works[2];
	OK(gocclCommInitAll(comms, 2, NULL));
	for (int round = 0; round < 100; round++) {
		int sums[] = {round, 1};
		for (int r = 0; r < 2; r++) OK(gocclAllReduce(&sums[r], &sums[r], 1, gocclInt32, gocclSum, comms[r], &works[r]));
		for (int pending = 1; pending;) {
			pending = 0;
			for (int r = 0; r < 2; r++) pending += gocclWorkWait(works[r], 0) == gocclInProgress;
		}
		for (int r = 0; r < 2; r++) {
			OK(gocclWorkWait(works[r], 0));
			OK(gocclWorkDestroy(works[r]));
			CHECK(sums[r] == round + 1);
		}
	}
}

CASE(destroyed_work_goes_on) {
	gocclComm_t comms[2];
	gocclWork_t work;
	int a = 1, b = 2;
	OK(gocclCommInitAll(comms, 2, NULL));
	OK(gocclAllReduce(&a, &a, 1, gocclInt32, gocclSum, comms[0], &work));
	OK(gocclWorkDestroy(work));
	OK(gocclAllReduce(&b, &b, 1, gocclInt32, gocclSum, comms[1], NULL));
	OK(gocclCommDestroy(comms[0]));
	CHECK(a == 3 && b == 3);
}

CASE(stale_work_is_not_a_later_one) {
	gocclComm_t comm;
	gocclWork_t stale, work;
	OK(gocclCommInit(&comm, NULL));
	OK(gocclBarrier(comm, &stale));
	OK(gocclWorkDestroy(stale));
	OK(gocclBarrier(comm, &work));
	FAILS(gocclWorkWait(stale, -1), gocclInvalidArgument, "destroyed");
	FAILS(gocclWorkDestroy(stale), gocclInvalidArgument, "destroyed");
	FAILS(gocclWorkDestroy((gocclWork_t)comm), gocclInvalidArgument, "did not come from");
	OK(gocclWorkWait(work, -1));
}

/* The library keeps some works that have succeeded apart from the others, so this has more of them than fit there. */
CASE(works_that_have_succeeded_all_behave_alike) {
	enum { N = 500 };
	gocclComm_t comm;
	gocclWork_t works[N];
	int live, count, fd = eventfd(0, 0);
	uint64_t token;
	OK(gocclCommInit(&comm, NULL));
	for (int i = 0; i < N; i++) {
		if (i % 2) {
			OK(gocclBarrier(comm, &works[i]));
			continue;
		}
		OK(gocclGroupStart());
		OK(gocclBarrier(comm, NULL));
		OK(gocclGroupEndAsync(&works[i]));
	}
	OK(gocclCommDestroy(comm));
	for (int i = N - 1; i >= 0; i--) {
		OK(gocclWorkWait(works[i], -1));
		OK(gocclWorkWait(works[i], 0));
		OK(gocclWorkLive(works[i], &live, 1, &count));
		CHECK(count == 1 && live == 0);
		OK(gocclWorkNotify(works[i], fd, i + 1));
		CHECK(read(fd, &token, sizeof token) == sizeof token && token == i + 1u);
		OK(gocclWorkDestroy(works[i]));
		FAILS(gocclWorkWait(works[i], 0), gocclInvalidArgument, "destroyed");
		FAILS(gocclWorkLive(works[i], &live, 1, &count), gocclInvalidArgument, "destroyed");
		FAILS(gocclWorkDestroy(works[i]), gocclInvalidArgument, "destroyed");
	}
}

/* This too has more works than the library keeps apart. Half of them are destroyed before they end. */
CASE(works_that_are_pending_all_behave_alike) {
	enum { N = 500 };
	gocclComm_t comm;
	gocclWork_t works[N];
	int in[N];
	OK(gocclCommInit(&comm, NULL));
	for (int i = 0; i < N; i++) OK(gocclRecvTagged(&in[i], 1, gocclInt32, 0, i, NULL, comm, &works[i]));
	for (int i = 0; i < N; i++) {
		CHECK(gocclWorkWait(works[i], 0) == gocclInProgress);
		FAILS(gocclWorkWait((gocclWork_t)((uintptr_t)works[i] - 1), 0), gocclInvalidArgument, "did not come from");
		if (i % 2) OK(gocclWorkDestroy(works[i]));
	}
	for (int i = 0; i < N; i++) OK(gocclSendTagged(&i, 1, gocclInt32, 0, i, comm, NULL));
	for (int i = 0; i < N; i++) {
		if (i % 2 == 0) {
			OK(gocclWorkWait(works[i], -1));
			OK(gocclWorkDestroy(works[i]));
		}
		FAILS(gocclWorkWait(works[i], -1), gocclInvalidArgument, "destroyed");
		FAILS(gocclWorkDestroy(works[i]), gocclInvalidArgument, "destroyed");
	}
	OK(gocclCommDestroy(comm));
	for (int i = 0; i < N; i++) CHECK(in[i] == i);
}

CASE(failed_work_keeps_its_error) {
	gocclComm_t comm;
	gocclWork_t work;
	int x = 0;
	OK(gocclCommInit(&comm, NULL));
	OK(gocclBroadcast(&x, &x, 1, gocclInt32, 3, comm, &work));
	for (int i = 0; i < 2; i++) FAILS(gocclWorkWait(work, -1), gocclInvalidArgument, "root is 3");
	OK(gocclWorkDestroy(work));
}

enum { CONTESTED = 20000 };

/* Returns how many of the works this thread has destroyed. */
static void *destroy_all(void *list) {
	gocclWork_t *works = list;
	uintptr_t destroyed = 0;
	for (int i = 0; i < CONTESTED; i++) {
		gocclResult_t result = gocclWorkWait(works[i], -1);
		CHECK(result == gocclSuccess || result == gocclInvalidArgument);
		destroyed += gocclWorkDestroy(works[i]) == gocclSuccess;
	}
	return (void *)destroyed;
}

CASE(one_of_two_threads_destroys_a_work) {
	static gocclWork_t works[CONTESTED];
	gocclComm_t comm;
	pthread_t thread;
	void *mine, *theirs;
	OK(gocclCommInit(&comm, NULL));
	for (int i = 0; i < CONTESTED; i++) OK(gocclBarrier(comm, &works[i]));
	CHECK(pthread_create(&thread, NULL, destroy_all, works) == 0);
	mine = destroy_all(works);
	CHECK(pthread_join(thread, &theirs) == 0 && (uintptr_t)mine + (uintptr_t)theirs == CONTESTED);
}

static void *wait_without_limit(void *work) { return (void *)(uintptr_t)gocclWorkWait(work, -1); }

CASE(later_work_leaves_a_destroyed_one_to_its_waiter) {
	gocclComm_t comms[2];
	gocclWork_t first, second;
	gocclEnvelope_t from[2] = {{-1, -1}, {-1, -1}};
	pthread_t thread;
	void *result;
	int out = 5, in[2];
	OK(gocclCommInitAll(comms, 2, NULL));
	OK(gocclRecvTagged(&in[0], 1, gocclInt32, 1, 1, &from[0], comms[0], &first));
	CHECK(pthread_create(&thread, NULL, wait_without_limit, first) == 0);
	usleep(20000); /* A thread that is later than this finds the work destroyed. */
	OK(gocclWorkDestroy(first));
	OK(gocclRecvTagged(&in[1], 1, gocclInt32, 1, 2, &from[1], comms[0], &second));
	OK(gocclSendTagged(&out, 1, gocclInt32, 0, 1, comms[1], NULL));
	CHECK(pthread_join(thread, &result) == 0);
	CHECK(result == (void *)gocclInvalidArgument || (result == (void *)gocclSuccess && from[0].tag == 1));
	CHECK(gocclWorkWait(second, 0) == gocclInProgress);
	OK(gocclSendTagged(&out, 1, gocclInt32, 0, 2, comms[1], NULL));
	OK(gocclWorkWait(second, -1));
	CHECK(in[1] == 5 && from[1].tag == 2);
}

CASE(group_keeps_nothing_of_the_last) {
	gocclComm_t comm;
	gocclWork_t work;
	gocclEnvelope_t from = {-1, -1};
	int out = 5, in = 0, other = 0;
	OK(gocclCommInit(&comm, NULL));
	OK(gocclGroupStart());
	FAILS(gocclVerify(&out, sizeof out, comm), gocclInvalidUsage, "part of a group");
	OK(gocclGroupStart());
	FAILS(gocclGroupEndAsync(&work), gocclInvalidUsage, "outermost");
	FAILS(gocclGroupEnd(), gocclInvalidUsage, "outermost");

	OK(gocclGroupStart());
	OK(gocclSendTagged(&out, 1, gocclInt32, 0, 7, comm, NULL));
	OK(gocclRecvTagged(&in, 1, gocclInt32, 0, GOCCL_ANY_TAG, &from, comm, NULL));
	OK(gocclGroupEndAsync(&work));
	OK(gocclGroupStart());
	OK(gocclAllReduce(&out, &other, 1, gocclInt32, gocclSum, comm, NULL));
	OK(gocclGroupEnd());
	CHECK(other == 5 && from.tag == -1);
	OK(gocclWorkWait(work, -1));
	CHECK(in == 5 && from.rank == 0 && from.tag == 7);
}

/* More works than there are descriptors, or room in the pipe, or threads that Go allows. */
CASE(many_works_notify_one_pipe) {
	enum { N = 20000 };
	gocclComm_t comms[2];
	gocclWork_t work;
	int ends[2];
	uint64_t token, sum = 0;
	OK(gocclCommInitAll(comms, 2, NULL));
	CHECK(pipe(ends) == 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}) == 0);
	OK(gocclBarrier(comms[0], &work));
	FAILS(gocclWorkNotify(work, ends[0], 0), gocclInvalidArgument, "not open for writing");
	for (int i = 0; i < N; i++) OK(gocclWorkNotify(work, ends[1], i));
	close(ends[1]);
	OK(gocclBarrier(comms[1], NULL));
	while (read(ends[0], &token, sizeof token) > 0) sum += token;
	CHECK(sum == (uint64_t)N * (N - 1) / 2);
}

CASE(refused_call_spoils_its_group) {
	gocclComm_t comms[2];
	gocclWork_t work;
	int a = 1;
	FAILS(gocclGroupEnd(), gocclInvalidUsage, "gocclGroupStart");
	OK(gocclGroupStart());
	OK(gocclGroupEnd());

	OK(gocclCommInitAll(comms, 2, NULL));
	OK(gocclGroupStart());
	OK(gocclAllReduce(&a, &a, 1, gocclInt32, gocclSum, comms[0], NULL));
	FAILS(gocclBarrier(NULL, NULL), gocclInvalidArgument, "NULL");
	FAILS(gocclGroupEndAsync(&work), gocclInvalidArgument, "NULL");
	CHECK(!work);
	FAILS(gocclBarrier(comms[1], NULL), gocclInvalidArgument, "NULL");

	OK(gocclCommInitAll(comms, 1, NULL));
	OK(gocclGroupStart());
	FAILS(gocclBarrier(comms[0], &work), gocclInvalidUsage, "gocclGroupEndAsync");
	CHECK(gocclGroupEnd() == gocclInvalidUsage);
}

/* C keeps most calls of a group until its end, and passes the others to Go at once. This group has both, and more than C can keep. */
CASE(long_group_keeps_its_order) {
	enum { N = 300 };
	gocclComm_t comm;
	int chain[N + 1] = {7}, out[N], in[N];
	gocclEnvelope_t from[N];
	OK(gocclCommInit(&comm, NULL));
	OK(gocclGroupStart());
	for (int i = 0; i < N; i++) {
		size_t counts[] = {1};
		out[i] = i;
		OK(gocclSendTagged(&out[i], 1, gocclInt32, 0, i, comm, NULL));
		OK(gocclRecvTagged(&in[i], 1, gocclInt32, 0, GOCCL_ANY_TAG, &from[i], comm, NULL));
		OK(i % 100 == 50 ? gocclAllGatherV(&chain[i], &chain[i + 1], counts, gocclInt32, comm, NULL)
			: gocclAllGather(&chain[i], &chain[i + 1], 1, gocclInt32, comm, NULL));
		*(volatile size_t *)counts = 0;
	}
	OK(gocclGroupEnd());
	CHECK(chain[N] == 7);
	for (int i = 0; i < N; i++) CHECK(in[i] == i && from[i].tag == i);
}

CASE(op_may_be_destroyed_before_its_group_ends) {
	gocclComm_t comm;
	gocclRedOp_t op;
	float factor = 3, x = 2;
	OK(gocclCommInit(&comm, NULL));
	OK(gocclRedOpCreatePreMulSum(&op, &factor, gocclFloat32, comm));
	OK(gocclGroupStart());
	OK(gocclAllReduce(&x, &x, 1, gocclFloat32, op, comm, NULL));
	OK(gocclRedOpDestroy(op, comm));
	OK(gocclGroupEnd());
	CHECK(x == 6);
}

CASE(communicator_aborted_in_a_group_fails_only_its_own_calls) {
	gocclComm_t kept, aborted;
	int out = 1, in = 0;
	OK(gocclCommInitAll(&kept, 1, NULL));
	OK(gocclCommInitAll(&aborted, 1, NULL));
	OK(gocclGroupStart());
	OK(gocclAllGather(&out, &in, 1, gocclInt32, kept, NULL));
	OK(gocclBarrier(aborted, NULL));
	OK(gocclCommAbort(aborted));
	FAILS(gocclGroupEnd(), gocclInvalidUsage, "closed");
	CHECK(in == 1);
	OK(gocclCommCheck(kept));
}

CASE(group_end_returns_the_first_refusal) {
	for (int kind = 0; kind < 3; kind++) {
		gocclComm_t good, bad, stale;
		int out = 1, in = 0;
		OK(gocclCommInitAll(&good, 1, NULL));
		OK(gocclCommInitAll(&bad, 1, NULL));
		OK(gocclCommInitAll(&stale, 1, NULL));
		OK(gocclCommDestroy(stale));
		OK(gocclGroupStart());
		OK(gocclAllGather(&out, &in, 1, gocclInt32, good, NULL));
		gocclAllGather(kind == 0 ? (void *)8 : &out, &in, 1, kind == 1 ? (gocclDataType_t)99 : gocclInt32, kind == 2 ? stale : bad, NULL);
		FAILS(gocclBarrier(NULL, NULL), gocclInvalidArgument, "communicator is NULL");
		FAILS(gocclGroupEnd(), gocclInvalidArgument, kind == 0 ? "sendbuff is NULL" : kind == 1 ? "not a data type" : "destroyed");
		CHECK(in == 0 && gocclCommCheck(good) == gocclInvalidArgument);
		CHECK(gocclCommCheck(bad) == (kind == 2 ? gocclSuccess : gocclInvalidArgument));
	}
}

CASE(shrink_and_grow) {
	gocclComm_t comms[3], small[2], grown[3];
	gocclUniqueId id;
	int place, sums[] = {1, 2, 4};
	OK(gocclCommInitAll(comms, 3, NULL));
	OK(gocclCommDestroy(comms[1]));
	FAILS(gocclBarrier(comms[0], NULL), gocclRankFailed, "rank 1");
	CHECK(only_blames(1));

	OK(gocclGroupStart());
	OK(gocclCommShrink(comms[0], &small[0]));
	OK(gocclCommShrink(comms[2], &small[1]));
	OK(gocclGroupEnd());
	OK(gocclCommUserRank(small[1], &place));
	CHECK(place == 1);

	FAILS(gocclCommGrow(small[0], &grown[0]), gocclInvalidUsage, "Init");
	OK(gocclGetUniqueId(&id));
	OK(gocclGroupStart());
	for (int r = 0; r < 2; r++) OK(gocclCommGrowById(small[r], 3, id, &grown[r]));
	OK(gocclCommInitRank(&grown[2], 3, id, 2));
	OK(gocclGroupEnd());
	OK(gocclGroupStart());
	for (int r = 0; r < 3; r++) OK(gocclAllReduce(&sums[r], &sums[r], 1, gocclInt32, gocclSum, grown[r], NULL));
	OK(gocclGroupEnd());
	CHECK(sums[0] == 7 && sums[2] == 7);
}

static void churn(gocclComm_t comm, int rank, int n) {
	for (int round = 0; round < 50; round++) {
		gocclComm_t part;
		gocclWork_t work;
		int sum = round;
		OK(gocclCommSplit(comm, (rank + round) % 2, 0, &part));
		OK(gocclGroupStart());
		OK(gocclAllReduce(&sum, &sum, 1, gocclInt32, gocclSum, part, NULL));
		OK(gocclAllReduce(NULL, NULL, 0, gocclInt32, gocclSum, comm, NULL));
		OK(gocclGroupEndAsync(&work));
		OK(gocclWorkWait(work, -1));
		CHECK(sum == round * n / 2);
		OK(gocclWorkDestroy(work));
		OK(gocclCommDestroy(part));
	}
}

CASE(threads_make_and_free_handles) { on_threads(6, NULL, churn); }
