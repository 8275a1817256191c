/* The parameter API. */
#include <malloc.h>

#include "check.h"

static gocclParamHandle_t bound(const char *key) {
	gocclParamHandle_t handle;
	OK(gocclParamBind(&handle, key));
	return handle;
}

CASE(types_match_exactly) {
	gocclParamHandle_t handle;
	union { int8_t i8; int16_t i16; int32_t i32; int64_t i64; uint8_t u8; uint16_t u16; uint32_t u32; uint64_t u64; const char *text; } v;
	setenv("GOCCL_RANK", "7", 1);
	setenv("GOCCL_SOCKETS_PER_PEER", "5", 1);
	setenv("NCCL_BUFFSIZE", "65536", 1);
	CHECK(gocclParamGetI32(bound("GOCCL_RANK"), &v.i32) == gocclSuccess && v.i32 == 7);
	CHECK(gocclParamGetI64(bound("GOCCL_BUFFSIZE"), &v.i64) == gocclSuccess && v.i64 == 65536);
	CHECK(gocclParamGetU8(bound("GOCCL_SOCKETS_PER_PEER"), &v.u8) == gocclSuccess && v.u8 == 5);
	CHECK(gocclParamGetU16(bound("GOCCL_RETRY_COUNT"), &v.u16) == gocclSuccess && v.u16 == 3);
	CHECK(gocclParamGetStr(bound("GOCCL_SOCKET_FAMILY"), &v.text) == gocclSuccess && !strcmp(v.text, "any"));

	handle = bound("GOCCL_RANK");
	CHECK(handle == bound("GOCCL_RANK"));
	FAILS(gocclParamGetI8(handle, &v.i8), gocclInvalidArgument, "int32, not as int8");
	FAILS(gocclParamGetI16(handle, &v.i16), gocclInvalidArgument, "not as int16");
	FAILS(gocclParamGetU32(handle, &v.u32), gocclInvalidArgument, "not as uint32");
	FAILS(gocclParamGetU64(handle, &v.u64), gocclInvalidArgument, "not as uint64");
	FAILS(gocclParamGetStr(handle, &v.text), gocclInvalidArgument, "not as string");
	FAILS(gocclParamGetU8(bound("GOCCL_TLS"), &v.u8), gocclInvalidArgument, "bool");
	FAILS(gocclParamGetI32(handle, NULL), gocclInvalidArgument, "NULL");
	FAILS(gocclParamBind(&handle, "GOCCL_RANKS"), gocclInvalidArgument, "did you mean GOCCL_RANK?");
	setenv("GOCCL_SIZE", "many", 1);
	FAILS(gocclParamGetI32(bound("GOCCL_SIZE"), &v.i32), gocclInvalidArgument, "GOCCL_SIZE=\"many\"");
}

CASE(raw_bytes) {
	char buffer[64] = "untouched";
	int64_t nanoseconds;
	int length;
	FAILS(gocclParamGet(bound("GOCCL_SOCKET_FAMILY"), buffer, 3, &length), gocclInvalidArgument, "4 bytes");
	CHECK(length == 4 && !strcmp(buffer, "untouched"));
	OK(gocclParamGet(bound("GOCCL_SOCKET_FAMILY"), buffer, 4, &length));
	CHECK(length == 4 && !strcmp(buffer, "any"));
	OK(gocclParamGet(bound("GOCCL_HOST_ID"), buffer, sizeof buffer, &length));
	CHECK(length == 1 && !*buffer);
	OK(gocclParamGet(bound("GOCCL_TIMEOUT"), buffer, sizeof buffer, &length));
	CHECK(!strcmp(buffer, "op=10s,node=30s,job=30m"));
	OK(gocclParamGet(bound("GOCCL_CONNECT_TIMEOUT"), &nanoseconds, sizeof nanoseconds, &length));
	CHECK(length == 8 && nanoseconds == 180000000000);
}

CASE(the_c_environment_is_read) {
	gocclComm_t comm;
	const char *value;
	int length;
	OK(gocclParamGetParameter("GOCCL_SOCKET_IFNAME", &value, &length));
	CHECK(!strcmp(value, "=lo") && length == 3); /* it was set when the process began */
	unsetenv("GOCCL_JOB_ID");
	OK(gocclParamGetParameter("GOCCL_JOB_ID", &value, &length));
	CHECK(length == 0);
	setenv("GOCCL_ALGO", "Spiral", 1);
	FAILS(gocclCommInit(&comm, NULL), gocclInvalidArgument, "Spiral");
	CHECK(clearenv() == 0);
	OK(gocclCommInit(&comm, NULL));
}

static void *read_strings(void *unused) {
	const char *value, **keys;
	int length;
	OK(gocclParamGetParameter("GOCCL_BUFFSIZE", &value, &length));
	OK(gocclParamGetAllParameterKeys(&keys, &length));
	CHECK(gocclBarrier(NULL, NULL) == gocclInvalidArgument && !strcmp(value, "4MiB") && !strcmp(keys[0], "GOCCL_RANK"));
	return unused;
}

CASE(strings_last_until_the_threads_next_call) {
	const char *token, *hidden, **keys;
	int length, count, more;
	mallopt(M_PERTURB, 0x5a);
	mallopt(M_ARENA_MAX, 1);
	setenv("GOCCL_TOKEN", "sesame", 1);
	OK(gocclParamGetStr(bound("GOCCL_TOKEN"), &token));
	OK(gocclParamGetParameter("GOCCL_TOKEN", &hidden, &length));
	OK(gocclParamGetAllParameterKeys(&keys, &count));
	size_t before = 0;
	for (int round = 0; round < 100; round++) {
		pthread_t threads[4];
		for (int i = 0; i < 4; i++) CHECK(pthread_create(&threads[i], NULL, read_strings, NULL) == 0);
		for (int i = 0; i < 4; i++) CHECK(pthread_join(threads[i], NULL) == 0);
		if (round == 20) before = mallinfo2().uordblks;
	}
	CHECK(mallinfo2().uordblks < before + 50000); /* a thread keeps over 1000 bytes, which end with it */
	CHECK(!strcmp(token, "sesame") && !strcmp(hidden, "<hidden>") && !strcmp(keys[count - 1], "GOCCL_PARAM_DUMP_ALL"));
	setenv("GOCCL_NO_CACHE", "ALL", 1);
	setenv("GOCCL_PARAM_DUMP_ALL", "true", 1);
	OK(gocclParamGetAllParameterKeys(&keys, &more));
	CHECK(more > count);
}

CASE(dump_goes_to_stderr) {
	char text[4096] = "";
	FILE *file = tmpfile();
	int saved = dup(2);
	CHECK(file && dup2(fileno(file), 2) == 2);
	gocclResult_t result = gocclParamDumpAll();
	CHECK(dup2(saved, 2) == 2 && result == gocclSuccess);
	CHECK(pread(fileno(file), text, sizeof text - 1, 0) > 0 && strstr(text, "GOCCL_RANK (int32)"));
}
