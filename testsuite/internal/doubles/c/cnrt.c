/* Cambricon's CNRT. */
#include "core.h"

enum { NO_DEVICE = 100004, INVALID_DEVICE = 100005, INVALID_HANDLE = 100014 };

int cnrtGetDeviceCount(unsigned *count) {
	ENTER();
	return (*count = double_devices()) ? 0 : NO_DEVICE;
}

int cnrtSetDevice(int device) {
	ENTER();
	return double_select(MLU, device) ? 0 : INVALID_DEVICE;
}

int cnrtQueueSync(void *queue) {
	ENTER();
	return double_wait(MLU, queue) ? 0 : INVALID_HANDLE;
}

const char *cnrtGetErrorStr(int code) {
	switch (code) {
	case 0: return "success";
	case NO_DEVICE: return "no device is detected";
	case INVALID_DEVICE: return "invalid device ordinal";
	case INVALID_HANDLE: return "invalid resource handle";
	}
	return "unknown error";
}
