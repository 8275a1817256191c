/* The limit on a file's size, whose signal kills a C program. */
#include "check.h"

#include <sys/resource.h>

static void limit_files(rlim_t bytes) {
	struct rlimit limit = {bytes, bytes};
	CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

CASE(file_limit_is_named) {
	gocclUniqueId id;
	gocclComm_t comm;
	limit_files(1 << 20);
	OK(gocclGetUniqueId(&id));
	FAILS(gocclCommInitRank(&comm, 1, id, 0), gocclSystemError, "ulimit -f");
	CHECK(only_blames(0));
}

static void many_calls(gocclComm_t comm, int rank, int n) {
	(void)rank;
	for (int i = 0; i < 5000; i++) {
		int one = 1;
		OK(gocclAllReduce(&one, &one, 1, gocclInt32, gocclSum, comm, NULL));
		CHECK(one == n);
	}
}

CASE(log_and_trace_stop_at_the_file_limit) {
	char log[4096], traces[4096];
	snprintf(log, sizeof log, "GOCCL_DEBUG_FILE=%s/log", getenv("HOME"));
	snprintf(traces, sizeof traces, "GOCCL_PROFILE_DIR=%s", getenv("HOME"));
	limit_files(128 << 10);
	on_threads(2, PARAMS("GOCCL_BUFFSIZE=64K", "GOCCL_DEBUG=TRACE", log, traces), many_calls);
}
