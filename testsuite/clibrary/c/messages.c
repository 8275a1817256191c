/* Sends and receives. Each case runs on shared memory and on TCP. */
#include <signal.h>
#include <sys/wait.h>

#include "check.h"

/* A message of LONG ints waits for its receive. */
enum { LONG = 1 << 18 };

static const char *const TRANSPORTS[] = {"GOCCL_SHM_DISABLE=0", "GOCCL_SHM_DISABLE=1"};

/* The body runs on n threads. */
#define RANKS_CASE(name, n, ...) \
	static void name##_body(gocclComm_t comm, int rank, int size); \
	CASE(name) { \
		for (int i = 0; i < 2; i++) on_threads(n, PARAMS(TRANSPORTS[i], ##__VA_ARGS__), name##_body); \
	} \
	static void name##_body(gocclComm_t comm, int rank, __attribute__((unused)) int size)

/* The body has both ranks. */
#define PAIR_CASE(name, ...) \
	static void name##_body(gocclComm_t a, gocclComm_t b); \
	CASE(name) { \
		for (int i = 0; i < 2; i++) { \
			gocclComm_t comms[2]; \
			OK(gocclCommInitAll(comms, 2, PARAMS(TRANSPORTS[i], ##__VA_ARGS__))); \
			name##_body(comms[0], comms[1]); \
		} \
	} \
	static void name##_body(gocclComm_t a, gocclComm_t b)

static void send_int(gocclComm_t comm, int value, int peer, int tag) { OK(gocclSendTagged(&value, 1, gocclInt32, peer, tag, comm, NULL)); }

static int recv_int(gocclComm_t comm, int peer, int tag) {
	int value;
	OK(gocclRecvTagged(&value, 1, gocclInt32, peer, tag, NULL, comm, NULL));
	return value;
}

static gocclWork_t start_recv(gocclComm_t comm, int *value, int peer, int tag) {
	gocclWork_t work;
	OK(gocclRecvTagged(value, 1, gocclInt32, peer, tag, NULL, comm, &work));
	return work;
}

static int *filled(int count, int value) {
	int *data = malloc(count * sizeof *data);
	for (int i = 0; i < count; i++) data[i] = value;
	return data;
}

RANKS_CASE(many_sends_come_before_any_receive, 2) {
	for (int barrier = 0; barrier < 2; barrier++) {
		for (int i = 0; i < 3000; i++) send_int(comm, i, 1 - rank, 0);
		if (barrier) OK(gocclBarrier(comm, NULL));
		for (int i = 0; i < 3000; i++) CHECK(recv_int(comm, 1 - rank, 0) == i);
	}
}

PAIR_CASE(long_messages_wait_at_their_sender, "GOCCL_UNEXPECTED_MAX=1MiB") {
	enum { MESSAGES = 16 };
	gocclWork_t sends[MESSAGES];
	int *out = filled(LONG, 7), *in = filled(LONG, 0);
	for (int i = 0; i < MESSAGES; i++) OK(gocclSendTagged(out, LONG, gocclInt32, 1, 1, a, &sends[i]));
	send_int(a, 5, 1, 2);
	CHECK(recv_int(b, 0, 2) == 5);
	for (int i = 0; i < MESSAGES; i++) {
		CHECK(gocclWorkWait(sends[i], 0) == gocclInProgress);
		OK(gocclRecvTagged(in, LONG, gocclInt32, 0, 1, NULL, b, NULL));
		OK(gocclWorkWait(sends[i], -1));
	}
	CHECK(in[LONG - 1] == 7);
}

RANKS_CASE(full_unexpected_buffer_ends_only_a_receive, 2, "GOCCL_UNEXPECTED_MAX=1MiB") {
	enum { MESSAGES = 400, COUNT = 1024 };
	int data[COUNT] = {0};
	if (rank == 1) FAILS(gocclRecvTagged(data, 1, gocclInt32, 0, 2, NULL, comm, NULL), gocclOutOfMemory, "GOCCL_UNEXPECTED_MAX");
	for (int i = 0; i < MESSAGES; i++) {
		data[0] = rank == 0 ? i : -1;
		OK(rank == 0 ? gocclSend(data, COUNT, gocclInt32, 1, comm, NULL) : gocclRecv(data, COUNT, gocclInt32, 0, comm, NULL));
		CHECK(data[0] == i);
	}
	if (rank == 0) send_int(comm, 5, 1, 2);
	if (rank == 1) CHECK(recv_int(comm, 0, 2) == 5);
}

PAIR_CASE(timeout_or_cancel_ends_only_its_receive) {
	int x = 0, other = 0;
	gocclWork_t bystander = start_recv(b, &other, 0, 1), work;
	for (int i = 0; i < 2; i++) {
		FAILS(gocclWorkWaitOrCancel(start_recv(b, &x, 0, 0), i * 0.01), gocclTimeout, "recv from rank 0");
		CHECK(only_blames(0));
	}
	work = start_recv(b, &x, GOCCL_ANY_SOURCE, 0);
	OK(gocclWorkCancel(work));
	FAILS(gocclWorkWait(work, -1), gocclAborted, "the receive was cancelled");
	OK(gocclCommCheck(b));

	/* A message that has arrived is taken however short the timeout. */
	send_int(a, 5, 1, 0);
	OK(gocclProbe(0, 0, NULL, b, NULL));
	OK(gocclWorkWaitOrCancel(start_recv(b, &x, 0, 0), 0));
	send_int(a, 6, 1, 1);
	OK(gocclWorkWaitOrCancel(bystander, -1));
	OK(gocclWorkCancel(bystander));
	CHECK(x == 5 && other == 6);

	/* The send beside a cancelled receive goes on. */
	int *out = filled(LONG, 7), *in = filled(LONG, 0);
	OK(gocclSendRecv(out, LONG, 0, 0, &x, 1, 0, 0, gocclInt32, b, &work));
	OK(gocclWorkCancel(work));
	OK(gocclRecv(in, LONG, gocclInt32, 1, a, NULL));
	CHECK(gocclWorkWait(work, -1) == gocclAborted && in[LONG - 1] == 7);

	OK(gocclCommRevoke(b));
	FAILS(gocclCommCheck(b), gocclAborted, "rank 1 aborted");
}

/* Cancellations come at every stage of a message. */
RANKS_CASE(polling_loses_no_message, 2) {
	int *data = filled(LONG, 0);
	for (int i = 0; i < 60; i++) {
		int count = i % 3 ? 1 : LONG;
		if (rank == 0) {
			usleep(i * 37 % 500);
			data[count - 1] = i;
			OK(gocclSend(data, count, gocclInt32, 1, comm, NULL));
			continue;
		}
		for (gocclResult_t result = gocclTimeout; result != gocclSuccess;) {
			gocclWork_t work;
			OK(gocclRecv(data, count, gocclInt32, 0, comm, &work));
			result = gocclWorkWaitOrCancel(work, i % 4 * 50e-6);
			OK(gocclWorkDestroy(work));
			OK(gocclCommCheck(comm));
		}
		CHECK(data[count - 1] == i);
	}
}

PAIR_CASE(open_receive_has_no_timeout_until_it_is_awaited, "GOCCL_TIMEOUT=job=200ms") {
	int x[4];
	gocclWork_t ignored = start_recv(b, &x[0], 0, 0), tested = start_recv(b, &x[1], 0, 1), given_up = start_recv(b, &x[2], 0, 2);
	OK(gocclWorkDestroy(start_recv(b, &x[3], 0, 3)));
	CHECK(gocclWorkWait(given_up, 0.001) == gocclInProgress);
	for (int i = 0; i < 50; i++) {
		CHECK(gocclWorkWait(tested, 0) == gocclInProgress);
		usleep(10000);
	}
	OK(gocclCommCheck(a));
	FAILS(gocclWorkWait(given_up, 1000), gocclTimeout, "the job timeout");
	CHECK(gocclWorkWait(ignored, -1) == gocclTimeout);
}

PAIR_CASE(notification_counts_as_waiting, "GOCCL_TIMEOUT=job=50ms") {
	int x, ends[2];
	uint64_t token;
	gocclWork_t work = start_recv(b, &x, 0, 0);
	CHECK(pipe(ends) == 0);
	OK(gocclWorkNotify(work, ends[1], 9));
	CHECK(read(ends[0], &token, sizeof token) == sizeof token && token == 9);
	FAILS(gocclWorkWait(work, 0), gocclTimeout, "the job timeout");
	OK(gocclCommDestroy(a));
}

/* It may come before the receive has begun, during it, or after the handle has gone. */
static void *recv_until_destroyed(void *comm) {
	int x;
	gocclResult_t result = gocclRecv(&x, 1, gocclInt32, GOCCL_ANY_SOURCE, comm, NULL);
	const char *text = gocclGetLastError(NULL);
	CHECK(result == gocclInvalidArgument ? strstr(text, "destroyed") : strstr(text, "closed"));
	return NULL;
}

PAIR_CASE(destroy_cancels_receives) {
	int x;
	pthread_t threads[8];
	gocclWork_t open = start_recv(b, &x, 0, 9);
	for (int i = 0; i < 8; i++) {
		CHECK(pthread_create(&threads[i], NULL, recv_until_destroyed, b) == 0);
		if (i < 4) usleep(5000);
	}
	OK(gocclCommDestroy(b));
	for (int i = 0; i < 8; i++) CHECK(pthread_join(threads[i], NULL) == 0);
	FAILS(gocclWorkWait(open, 0), gocclAborted, "rank 1 closed its communicator");
	OK(gocclCommCheck(a));
}

enum { STREAM = 300 };

typedef struct {
	gocclComm_t comm;
	int peer, tag;
} stream;

static int never(void *arg) { return arg != NULL; }

static void *send_stream(void *arg) {
	stream *s = arg;
	OK(gocclSetInterruptCheck(s->tag ? never : NULL, NULL));
	for (int i = 0; i < STREAM; i++) send_int(s->comm, i, s->peer, s->tag);
	return NULL;
}

static void *recv_stream(void *arg) {
	stream *s = arg;
	char name[32];
	int x;
	OK(gocclSetInterruptCheck(s->tag ? never : NULL, NULL));
	snprintf(name, sizeof name, "with tag %d", 100 + s->tag);
	FAILS(gocclWorkWaitOrCancel(start_recv(s->comm, &x, s->peer, 100 + s->tag), 0), gocclTimeout, name);
	for (int i = 0; i < STREAM; i++) CHECK(recv_int(s->comm, GOCCL_ANY_SOURCE, s->tag) == i);
	CHECK(strstr(gocclGetLastError(NULL), name));
	return NULL;
}

RANKS_CASE(threads_send_receive_and_make_collectives_at_once, 2) {
	stream streams[3];
	pthread_t threads[6];
	for (int tag = 0; tag < 3; tag++) {
		streams[tag] = (stream){comm, 1 - rank, tag};
		CHECK(pthread_create(&threads[tag], NULL, recv_stream, &streams[tag]) == 0);
		CHECK(pthread_create(&threads[3 + tag], NULL, send_stream, &streams[tag]) == 0);
	}
	for (int i = 0; i < 50; i++) {
		int sum = i;
		OK(gocclAllReduce(&sum, &sum, 1, gocclInt32, gocclSum, comm, NULL));
		CHECK(sum == 2 * i);
	}
	for (int i = 0; i < 6; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

static void farm(int rank, const char *transport) {
	gocclComm_t comm;
	gocclEnvelope_t from;
	int x, stop;
	OK(gocclCommInit(&comm, PARAMS(transport, "GOCCL_SIZE=3", "GOCCL_RECOVERY_ENABLE=1")));
	OK(gocclBarrier(comm, NULL));
	if (rank > 0) {
		send_int(comm, recv_int(comm, 0, 0), 0, 0);
		if (rank == 1) raise(SIGKILL);
	} else {
		gocclWork_t open = start_recv(comm, &stop, GOCCL_ANY_SOURCE, 9);
		send_int(comm, 5, 1, 0);
		CHECK(recv_int(comm, GOCCL_ANY_SOURCE, 0) == 5);
		FAILS(gocclRecv(&x, 1, gocclInt32, GOCCL_ANY_SOURCE, comm, NULL), gocclRankFailed, "rank 1");
		CHECK(only_blames(1));
		OK(gocclCommCheck(comm));
		send_int(comm, 6, 2, 0);
		OK(gocclRecvTagged(&x, 1, gocclInt32, GOCCL_ANY_SOURCE, 0, &from, comm, NULL));
		CHECK(x == 6 && from.rank == 2 && gocclWorkWait(open, 0) == gocclInProgress);
	}
	OK(gocclBarrier(comm, NULL));
	OK(gocclCommDestroy(comm));
}

CASE(death_ends_one_receive_from_any_source) {
	if (getenv("GOCCL_RANK")) {
		farm(atoi(getenv("GOCCL_RANK")), getenv("TRANSPORT"));
		return;
	}
	for (int i = 0; i < 2; i++) {
		int status;
		pid_t children[3];
		setenv("TRANSPORT", TRANSPORTS[i], 1);
		for (int r = 0; r < 3; r++) {
			setenv("GOCCL_RANK", (char[]){'0' + r, 0}, 1);
			if ((children[r] = fork()) == 0) {
				execl("/proc/self/exe", "rank", __func__, NULL);
				_exit(1);
			}
		}
		for (int r = 0; r < 3; r++) CHECK(waitpid(children[r], &status, 0) > 0 && status == (r == 1 ? SIGKILL : 0));
	}
}

static int describes(gocclStatus_t s, int rank, int tag, size_t count, size_t bytes, gocclDataType_t type) {
	return s.rank == rank && s.tag == tag && s.count == count && s.bytes == bytes && s.type == type;
}

RANKS_CASE(message_of_unknown_length, 2) {
	int counts[] = {1, 1000, LONG}, *data = filled(LONG + 1, rank == 0 ? 7 : -1), found;
	for (int tag = 0; tag < 3; tag++) {
		size_t count = counts[tag];
		if (rank == 0) {
			OK(gocclSendTagged(data, count, gocclInt32, 1, tag, comm, NULL));
			continue;
		}
		gocclStatus_t got[5] = {{0}};
		gocclWork_t work;
		do OK(gocclTryProbe(0, tag, &found, &got[0], comm));
		while (!found);
		OK(gocclProbe(GOCCL_ANY_SOURCE, GOCCL_ANY_TAG, &got[1], comm, NULL));
		OK(gocclProbe(0, tag, &got[2], comm, &work));
		OK(gocclWorkWait(work, -1));
		FAILS(gocclRecvUpTo(data, count - 1, gocclInt32, 0, tag, &got[3], comm, NULL), gocclMismatch, "has room for");
		OK(gocclRecvUpTo(data, LONG + 1, gocclInt32, 0, GOCCL_ANY_TAG, &got[4], comm, NULL));
		for (int i = 0; i < 5; i++) CHECK(describes(got[i], 0, tag, count, 4 * count, gocclInt32));
		CHECK(data[count - 1] == 7 && data[count] == -1);
	}
	OK(gocclTryProbe(GOCCL_ANY_SOURCE, GOCCL_ANY_TAG, &found, NULL, comm));
	CHECK(!found);
}

/* A background thread is then advancing the receives. */
PAIR_CASE(try_probe_finds_a_message_beside_an_open_receive) {
	int stop, found = 0;
	start_recv(b, &stop, 1, 9);
	for (int i = 0; i < 5; i++) {
		usleep(5000);
		send_int(a, i, 1, 0);
		do OK(gocclTryProbe(0, 0, &found, NULL, b));
		while (!found);
		CHECK(recv_int(b, 0, 0) == i);
	}
	OK(gocclCommDestroy(b));
}

RANKS_CASE(struct_messages, 2) {
	struct cell {
		int8_t kind;
		double value;
	} cells[3] = {{1, rank}, {2, 10 + rank}};
	gocclField_t fields[] = {{offsetof(struct cell, kind), gocclInt8, 1}, {offsetof(struct cell, value), gocclFloat64, 1}};
	gocclDataType_t type;
	gocclStatus_t status;
	OK(gocclTypeCreateStruct(&type, sizeof *cells, fields, 2));
	OK(gocclSendRecv(cells, 2, 1 - rank, 0, cells, 2, 1 - rank, 0, type, comm, NULL));
	CHECK(cells[1].value == 11 - rank);
	OK(gocclSend(cells, 2, type, 1 - rank, comm, NULL));
	OK(gocclProbe(1 - rank, 0, &status, comm, NULL));
	CHECK(describes(status, 1 - rank, 0, 2, 2 * sizeof *cells, gocclUint8));
	OK(gocclRecvUpTo(cells, 3, type, 1 - rank, 0, &status, comm, NULL));
	CHECK(status.count == 2 && cells[1].value == 10 + rank);
}

RANKS_CASE(hundred_thousand_pending_receives, 2) {
	enum { N = 100000, STRIDE = 7919 };
	int *got = filled(N, -1);
	gocclWork_t *works = malloc(N * sizeof *works);
	for (int i = 0; rank == 1 && i < N; i++) works[i] = start_recv(comm, &got[i], i % 2 ? 0 : GOCCL_ANY_SOURCE, i);
	/* Every tenth is cancelled, and the others are answered in another order. */
	for (int i = 0; rank == 1 && i < N; i += 10) OK(gocclWorkCancel(works[i]));
	OK(gocclBarrier(comm, NULL));
	for (int i = 0; i < N; i++) {
		int tag = (long)i * STRIDE % N;
		if (rank == 0 && tag % 10) send_int(comm, tag, 1, tag);
		if (rank == 1) {
			CHECK(i % 10 ? gocclWorkWait(works[i], -1) == gocclSuccess && got[i] == i : gocclWorkWait(works[i], -1) == gocclAborted);
			OK(gocclWorkDestroy(works[i]));
		}
	}
}

RANKS_CASE(halo_exchange, 3) {
	int line[] = {GOCCL_NO_PEER, 0, 1, 2, GOCCL_NO_PEER}, left = line[rank], right = line[rank + 2];
	for (int way = 0; way < 12; way++) {
		int count = way & 1 ? LONG : 1, *out = filled(count, rank), *in = way & 2 ? out : filled(count, rank);
		int is_started = way / 4 == 1, is_grouped = way / 4 == 2;
		gocclWork_t work;
		if (is_grouped) OK(gocclGroupStart());
		OK(gocclSendRecv(out, count, right, way, in, count, left, way, gocclInt32, comm, is_started ? &work : NULL));
		if (is_grouped) OK(gocclGroupEnd());
		if (is_started) OK(gocclWorkWait(work, -1));
		CHECK(in[0] == (rank ? rank - 1 : 0) && in[count - 1] == in[0]);
	}
	gocclStatus_t status;
	OK(gocclSend(NULL, 1, gocclInt32, GOCCL_NO_PEER, comm, NULL));
	OK(gocclRecvUpTo(NULL, 1, gocclInt32, GOCCL_NO_PEER, 0, &status, comm, NULL));
	CHECK(describes(status, GOCCL_NO_PEER, GOCCL_ANY_TAG, 0, 0, gocclInt32));
}
