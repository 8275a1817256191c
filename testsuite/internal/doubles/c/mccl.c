/* Moore Threads' MCCL 2.11.4. */
#include "core.h"

#define NAME(name) mccl##name
#define VERSION 21104
#define ID_BYTES 128
#define SIZE int

static const struct vendor vendor = {
	MUSA, ID_BYTES,
	.types = {[0] = I8, [1] = U8, [2] = I32, [3] = U32, [4] = I64, [5] = U64, [6] = F16, [7] = F32, [8] = F64, [9] = BF16},
	.ops = {[0] = SUM, [1] = PROD, [2] = MAX, [3] = MIN, [4] = AVG},
	.system = 2, .bad_argument = 4, .null_pointer = 4, .bad_usage = 5,
};

static const char *const texts[] = {
	"no error", "unhandled musa error", "unhandled system error", "internal error", "invalid argument", "invalid usage",
	"remote process exited or there was a network error",
};

#include "like_nccl.h"
