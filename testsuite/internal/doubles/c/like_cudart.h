/* What the HIP and MUSA runtimes share. The includer defines NAME and KIND. */
#include "core.h"

enum { NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_HANDLE = 400, NOT_READY = 600 };

int NAME(GetDeviceCount)(int *count) {
	ENTER();
	return (*count = double_devices()) ? 0 : NO_DEVICE;
}

int NAME(SetDevice)(int device) {
	ENTER();
	return double_select(KIND, device) ? 0 : INVALID_DEVICE;
}

int NAME(StreamSynchronize)(void *stream) {
	ENTER();
	return double_wait(KIND, stream) ? 0 : INVALID_HANDLE;
}

int NAME(StreamQuery)(void *handle) {
	ENTER();
	struct stream *stream = double_stream(KIND, handle);
	if (!stream) return INVALID_HANDLE;
	return double_idle(stream) ? 0 : NOT_READY;
}

const char *NAME(GetErrorString)(int code) {
	switch (code) {
	case 0: return "no error";
	case NO_DEVICE: return "no device is detected";
	case INVALID_DEVICE: return "invalid device ordinal";
	case INVALID_HANDLE: return "invalid resource handle";
	case NOT_READY: return "device not ready";
	}
	return "unknown error";
}
