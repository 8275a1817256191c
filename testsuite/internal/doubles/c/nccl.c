/* NVIDIA's NCCL 2.30.7. With OLDER it is 2.23.4, which has no float8. */
#include "core.h"

#define NAME(name) nccl##name
#ifdef OLDER
#define VERSION 22304
#define FLOAT8
#else
#define VERSION 23007
#define FLOAT8 [10] = E4M3, [11] = E5M2
#endif
#define ID_BYTES 128
#define SIZE int

static const struct vendor vendor = {
	CUDA, ID_BYTES,
	.types = {[0] = I8, [1] = U8, [2] = I32, [3] = U32, [4] = I64, [5] = U64, [6] = F16, [7] = F32, [8] = F64, [9] = BF16, FLOAT8},
	.ops = {[0] = SUM, [1] = PROD, [2] = MAX, [3] = MIN, [4] = AVG},
	.own_device = true,
	.system = 2, .bad_argument = 4, .null_pointer = 4, .bad_usage = 5,
};

static const char *const texts[] = {
	"no error", "unhandled cuda error", "unhandled system error", "internal error", "invalid argument", "invalid usage",
	"remote process exited or there was a network error", "NCCL operation in progress", "timeout",
};

#include "like_nccl.h"

const char *ncclGetLastError(struct comm *comm) { return double_last_error(); }
