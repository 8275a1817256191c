// The loop that BenchmarkKernel holds goccl's float32 sum to.
#include <stddef.h>

__attribute__((noinline)) static void sum(float *restrict dst, const float *restrict a, const float *restrict b, size_t count) {
	for (size_t i = 0; i < count; i++)
		dst[i] = a[i] + b[i];
}

void repeat(float *dst, const float *a, const float *b, size_t count, size_t times) {
	while (times--) {
		sum(dst, a, b, count);
		__asm__ volatile("" ::: "memory");
	}
}
