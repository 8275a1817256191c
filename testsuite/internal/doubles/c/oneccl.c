/* Intel's oneCCL 2022.0.0. */
#include "core.h"

#define NAME(name) oneccl##name
#define VERSION 20220000
#define ID_BYTES 4096
#define SIZE size_t
#define NO_ABORT

static const struct vendor vendor = {
	XPU, ID_BYTES,
	.types = {[0] = I8, [1] = U8, [2] = I32, [3] = U32, [4] = I64, [5] = U64, [6] = F16, [7] = F32, [8] = F64, [9] = BF16},
	.ops = {[0] = SUM, [1] = PROD, [2] = MAX, [3] = MIN, [4] = AVG},
	.system = 2, .bad_argument = 4, .null_pointer = 4, .bad_usage = 5,
};

static const char *const texts[] = {
	"success", "error", "system error", "internal error", "invalid argument", "invalid usage", "in progress",
	"GPU failure", "CPU failure", "CPU allocation failure", "GPU allocation failure", "plugin exception", "not implemented",
};

#include "like_nccl.h"

const char *onecclGetLastError(struct comm *comm) { return double_last_error(); }

/* The real one indexes its list of devices without a check. */
int onecclSetDevice(uint32_t index) {
	ENTER();
	if (!double_select(XPU, index)) double_fatal("device %u is past the end of the list", index);
	return 0;
}

/* These two are exported, but not implemented. */
int onecclCommAbort(struct comm *comm) { return 12; }
int onecclCommGetAsyncError(struct comm *comm, int *result) { return 12; }
