/* Huawei's AscendCL. It has no text for a result, but it keeps the last error's message.
 * With OLDER it is a release that cannot name its default stream. */
#include <stdatomic.h>

#include "core.h"

enum { INVALID_PARAM = 100000, UNINITIALIZED = 100001, REPEATED = 100002, INVALID_DEVICE = 107001, NO_CONTEXT = 107002, FOREIGN_STREAM = 107003 };

static _Atomic bool initialized;
static _Atomic bool contexts[MAX_DEVICES]; /* true once aclrtSetDevice has made it */
static __thread const char *message;

#define INITIALIZED() \
	ENTER(); \
	if (!initialized) return UNINITIALIZED

int aclInit(const char *config) {
	ENTER();
	if (config) return INVALID_PARAM;
	return atomic_exchange(&initialized, true) ? REPEATED : 0;
}

int aclrtGetDeviceCount(uint32_t *count) {
	INITIALIZED();
	*count = double_devices();
	return 0;
}

int aclrtSetDevice(int32_t device) {
	INITIALIZED();
	if (!double_select(NPU, device)) return INVALID_DEVICE;
	contexts[device] = true;
	return 0;
}

int aclrtGetCurrentContext(_Atomic bool **context) {
	INITIALIZED();
	if (double_current(NPU) < 0) return NO_CONTEXT;
	*context = &contexts[double_current(NPU)];
	return 0;
}

int aclrtSetCurrentContext(_Atomic bool *context) {
	INITIALIZED();
	uintptr_t device = (uintptr_t)context - (uintptr_t)contexts;
	return device < MAX_DEVICES && *context && double_select(NPU, device) ? 0 : INVALID_PARAM;
}

#ifndef OLDER
int aclrtCtxGetCurrentDefaultStream(struct stream **stream) {
	INITIALIZED();
	return (*stream = double_stream(NPU, NULL)) ? 0 : NO_CONTEXT;
}
#endif

int aclrtSynchronizeStream(void *stream) {
	INITIALIZED();
	if (double_current(NPU) < 0) return NO_CONTEXT;
	if (double_wait(NPU, stream)) return 0;
	message = "the stream is not in the current context";
	return FOREIGN_STREAM;
}

/* The message belongs to the thread, and reading it clears it. HCCL reports its errors here too. */
const char *aclGetRecentErrMsg(void) {
	const char *recent = message ? message : double_last_error();
	message = NULL;
	return *recent ? recent : NULL;
}
