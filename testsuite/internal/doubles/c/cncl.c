/* Cambricon's CNCL 1.25.0. */
#include "core.h"

#define NAME(name) cncl##name
#define RANK int

typedef struct {
	char data[128];
	uint64_t hash;
} clique_id;

static const struct vendor vendor = {
	MLU, sizeof(clique_id),
	.types = {[0x10] = F16, [0x11] = BF16, [0x12] = F32, [0x20] = I8, [0x21] = I16, [0x22] = I32, [0x23] = I64, [0x30] = U8, [0x31] = U16, [0x32] = U32, [0x33] = U64},
	.ops = {[0] = SUM, [1] = PROD, [2] = MAX, [3] = MIN},
	.ends_together = true,
	.system = 0x02, .bad_argument = 0x07, .null_pointer = 0x07, .unsupported = 0x11,
};

static const char *const texts[] = {
	"success", "internal error", "system error", "runtime error", "device error", "in-network error", "in progress",
	"bad arguments", "memory pool error", "IB not ready", [0x11] = "unsupported", [0x12] = "host allocation failed",
	[0x16] = "async error", [0x18] = "deallocation failed", [0x22] = "socket error", [0x26] = "unknown async error",
	[0x33] = "device allocation failed",
};

#include "calls.h"

int cnclGetLibVersion(int *major, int *minor, int *patch) {
	ENTER();
	*major = 1, *minor = 25, *patch = 0;
	return 0;
}

int cnclGetCliqueId(clique_id *id) {
	ENTER();
	return double_id(&vendor, id);
}

int cnclInitComms(struct comm **comms, int count, const int *devices, const int *ranks, int n, clique_id *id) {
	ENTER();
	if (count != 1 || !devices || !ranks || *devices != double_current(MLU)) return 0x07;
	return double_init(&vendor, comms, n, id, *ranks);
}

int cnclFreeComm(struct comm *comm) {
	ENTER();
	return double_destroy(&vendor, comm);
}

int cnclAbortComm(struct comm *comm) {
	ENTER();
	return double_abort(&vendor, comm);
}

int cnclGetCommAsyncError(struct comm *comm) {
	ENTER();
	int code = double_async_error(&vendor, comm);
	return !code && double_busy(comm) ? 0x06 : code;
}

const char *cnclGetErrorStr(int code) { return text_of(texts, code); }
