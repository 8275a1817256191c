/* What NCCL, RCCL, MCCL and oneCCL share. The includer defines vendor, texts, NAME, VERSION, ID_BYTES and the type SIZE. */
#define RANK int
#include "calls.h"

typedef struct {
	char internal[ID_BYTES];
} unique_id;

int NAME(GetVersion)(int *version) {
	ENTER();
	*version = VERSION;
	return 0;
}

int NAME(GetUniqueId)(unique_id *id) {
	ENTER();
	return double_id(&vendor, id);
}

int NAME(CommInitRank)(struct comm **comm, SIZE n, unique_id id, int rank) {
	ENTER();
	return double_init(&vendor, comm, n, &id, rank);
}

int NAME(CommDestroy)(struct comm *comm) {
	ENTER();
	return double_destroy(&vendor, comm);
}

const char *NAME(GetErrorString)(int code) { return text_of(texts, code); }

#ifndef NO_ABORT
int NAME(CommAbort)(struct comm *comm) {
	ENTER();
	return double_abort(&vendor, comm);
}

int NAME(CommGetAsyncError)(struct comm *comm, int *result) {
	ENTER();
	*result = double_async_error(&vendor, comm);
	return 0;
}
#endif
