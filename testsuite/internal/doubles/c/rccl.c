/* AMD's RCCL 2.20.5 on an MI300, whose symbols are NCCL's. It goes without the optional ncclGetLastError. */
#include "core.h"

#define NAME(name) nccl##name
#define VERSION 22005
#define ID_BYTES 128
#define SIZE int

static const struct vendor vendor = {
	ROCM, ID_BYTES,
	.types = {[0] = I8, [1] = U8, [2] = I32, [3] = U32, [4] = I64, [5] = U64, [6] = F16, [7] = F32, [8] = F64, [9] = BF16, [10] = E4M3_FNUZ, [11] = E5M2_FNUZ},
	.ops = {[0] = SUM, [1] = PROD, [2] = MAX, [3] = MIN, [4] = AVG},
	.own_device = true,
	.system = 2, .bad_argument = 4, .null_pointer = 4, .bad_usage = 5,
};

static const char *const texts[] = {
	"no error", "unhandled hip error", "unhandled system error", "internal error", "invalid argument", "invalid usage",
	"remote process exited or there was a network error", "RCCL operation in progress",
};

#include "like_nccl.h"
