/*
 * Gives a forked child a private copy of some shared memory.
 *
 * The parent takes the snapshot before the fork, since it may write again before the
 * child first runs. The child moves the snapshot over the shared pages. Only the
 * addresses count, not the file behind them.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "bridge.h"

typedef struct range {
	void *shared;
	void *snapshot; /* It is mapped in advance, because a fork handler cannot report a failure. */
	size_t bytes;
	int taken; /* The snapshot has pages. */
	struct range *next;
} range;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* It guards the list, and is held across a fork. */
static range *ranges;

static void before_fork(void) {
	pthread_mutex_lock(&lock);
	for (range *r = ranges; r; r = r->next) {
		/* Children that are forked in a row, as a DataLoader's workers are, share the pages of one snapshot. */
		if (!r->taken || memcmp(r->snapshot, r->shared, r->bytes) != 0) {
			memcpy(r->snapshot, r->shared, r->bytes);
		}
		r->taken = 1;
	}
}

static void in_parent(void) { pthread_mutex_unlock(&lock); }

static void in_child(void) {
	for (range *r = ranges; r; r = r->next) {
		void *moved = mremap(r->snapshot, r->bytes, r->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, r->shared);
		if (moved == MAP_FAILED) {
			/* A fault in the child is better than a write to the parent's memory. */
			mprotect(r->shared, r->bytes, PROT_NONE);
		}
	}
	ranges = NULL;
	pthread_mutex_unlock(&lock);
}

static int has_handlers;

__attribute__((constructor)) static void add_handlers(void) { has_handlers = pthread_atfork(before_fork, in_parent, in_child) == 0; }

gocclResult_t pythonCopyOnFork(void *ptr, size_t bytes) {
	range *r = has_handlers ? malloc(sizeof *r) : NULL;
	if (!r) {
		return gocclOutOfMemory;
	}
	void *snapshot = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (snapshot == MAP_FAILED) {
		free(r);
		return gocclOutOfMemory;
	}
	pthread_mutex_lock(&lock);
	*r = (range){.shared = ptr, .snapshot = snapshot, .bytes = bytes, .next = ranges};
	ranges = r;
	pthread_mutex_unlock(&lock);
	return gocclSuccess;
}

void pythonReleaseSnapshots(void) {
	pthread_mutex_lock(&lock);
	for (range *r = ranges; r; r = r->next) {
		if (r->taken) {
			madvise(r->snapshot, r->bytes, MADV_DONTNEED);
			r->taken = 0;
		}
	}
	pthread_mutex_unlock(&lock);
}

void end_copy_on_fork(void *ptr) {
	pthread_mutex_lock(&lock);
	range **link = &ranges;
	while (*link && (*link)->shared != ptr) {
		link = &(*link)->next;
	}
	range *r = *link;
	if (r) {
		*link = r->next;
		munmap(r->snapshot, r->bytes);
		free(r);
	}
	pthread_mutex_unlock(&lock);
}
