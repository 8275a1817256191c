/* Intel's Level Zero loader. Each stack of a card is a device. An NPU's driver comes first unless it is left out. */
#include "core.h"

enum { GPU_ONLY = 1, UNINITIALIZED = 0x78000001, NULL_HANDLE = 0x78000005 };

static _Atomic bool initialized, gpu_only;
static char gpu_driver, npu_driver;

int zeInit(uint32_t flags) {
	ENTER();
	if (!double_devices()) return UNINITIALIZED;
	gpu_only = flags == GPU_ONLY;
	initialized = true;
	return 0;
}

/* A count of 0 asks how many there are, and any other is the room in the list. */
int zeDriverGet(uint32_t *count, void **drivers) {
	ENTER();
	if (!initialized) return UNINITIALIZED;
	uint32_t all = gpu_only ? 1 : 2, room = *count;
	if (!room || room > all) *count = all;
	for (uint32_t i = 0; room && drivers && i < *count; i++) drivers[i] = i == all - 1 ? &gpu_driver : &npu_driver;
	return 0;
}

int zeDeviceGet(void *driver, uint32_t *count, void **devices) {
	ENTER();
	if (driver != &gpu_driver && driver != &npu_driver) return NULL_HANDLE;
	if (*count || devices) double_fatal("the double only counts devices");
	*count = driver == &gpu_driver ? double_devices() : 1;
	return 0;
}
