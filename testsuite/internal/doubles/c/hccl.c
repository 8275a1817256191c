/* Huawei's HCCL, with the limits of all its chips together. It has no abort and no version. */
#include "core.h"

#define NAME(name) Hccl##name
#define RANK uint32_t
#define ONE_BUFFER_BROADCAST
#define NO_GROUPS

typedef struct {
	char internal[4108];
} root_info;

static const struct vendor vendor = {
	NPU, sizeof(root_info),
	.types = {[0] = I8, [1] = I16, [2] = I32, [3] = F16, [4] = F32, [5] = I64, [6] = U64, [7] = U8, [8] = U16, [9] = U32, [10] = F64, [11] = BF16},
	.ops = {[0] = SUM, [1] = PROD, [2] = MAX, [3] = MIN},
	.reducible = 1 << I8 | 1 << I16 | 1 << I32 | 1 << I64 | 1 << F16 | 1 << F32 | 1 << BF16,
	.no_product = 1 << I16 | 1 << BF16,
	.no_null = true, .no_null_stream = true, .no_self = true,
	.bad_argument = 1, .null_pointer = 2, .unsupported = 5, .system = 8,
};

static const char *const texts[] = {
	"no error", "parameter error", "empty pointer", "memory error", "internal error", "not support feature",
	"not found specific resource", "resource unavailable", "call system interface error", "timeout", "open file fail",
	"tcp connect fail", "roce connect fail", "tcp transfer fail", "roce transfer fail", "call runtime api fail",
	"call driver api fail", "call profiling api fail", "call cce api fail", "call network api fail", "try again", "error cqe",
	[24] = "out of memory",
};

#include "calls.h"

int HcclGetRootInfo(root_info *id) {
	ENTER();
	return double_current(NPU) < 0 ? 15 : double_id(&vendor, id);
}

int HcclCommInitRootInfo(uint32_t n, const root_info *id, uint32_t rank, struct comm **comm) {
	ENTER();
	return double_init(&vendor, comm, n, id, rank);
}

int HcclCommDestroy(struct comm *comm) {
	ENTER();
	return double_destroy(&vendor, comm);
}

int HcclGetCommAsyncError(struct comm *comm, int *result) {
	ENTER();
	*result = double_async_error(&vendor, comm);
	return 0;
}

const char *HcclGetErrorString(int code) { return text_of(texts, code); }

int HcclBroadcast(void *buf, uint64_t count, int type, uint32_t root, struct comm *comm, void *stream) {
	ENTER();
	return double_call(&vendor, comm, stream, (struct call){BROADCAST, buf, buf, count, type, .peer = root});
}

/* These two are exported, but the Ascend 910 has no groups. */
int HcclGroupStart(void) { return vendor.unsupported; }
int HcclGroupEnd(void) { return vendor.unsupported; }

struct item {
	int kind; /* 0 sends and 1 receives */
	void *buf;
	uint64_t count;
	int type;
	uint32_t peer;
};
_Static_assert(sizeof(struct item) == 32, "an item has 32 bytes");

/* A batch takes its larger messages first, and those of one size in order. It may send to its own rank. */
int HcclBatchSendRecv(const struct item *items, uint32_t count, struct comm *comm, void *stream) {
	ENTER();
	if (!items || !stream) return 2;
	if (!count) return 1;
	struct item sorted[count];
	for (uint32_t next = 0; next < count; next++) {
		uint32_t at = next;
		for (; at && sorted[at - 1].count < items[next].count; at--) sorted[at] = sorted[at - 1];
		sorted[at] = items[next];
	}
	double_group_start(&vendor);
	for (const struct item *i = sorted; i < sorted + count; i++) {
		if (i->kind != 0 && i->kind != 1) double_fatal("an item of kind %d", i->kind);
		double_call(&vendor, comm, stream, (struct call){i->kind ? RECV : SEND, i->buf, i->buf, i->count, i->type, .peer = i->peer});
	}
	return double_group_end(&vendor);
}
