// What the loop shares with a library's calls. This file, then mpi.c or goccl.c, and
// then loop.c are compiled as one text.

#define _GNU_SOURCE
#include <stddef.h>

enum { ROOT = 0, FROM_FIRST_ROOT = -1 };

// ../step.go describes these.
struct part {
	int from, start, count;
};

struct step {
	char collective[32];
	long long size;
	int dst, src, part_count;
	int first, in_place, calls, repeats, dst_offset, src_offset;
	double growth;
	int *dst_counts, *src_counts;
	int *dst_starts, *src_starts;              // where each block starts, for MPI
	size_t *wide_dst_counts, *wide_src_counts; // the counts again, for goccl
	struct part *parts;
};

// A library defines one for each collective in find_call. It returns 0 for success.
typedef int (*call)(const struct step *);

static int rank, ranks, next, previous;
static int first_root;   // of eachroot, in this timed region
static float *dst, *src; // the step's buffers

// Spins on the clock, between the start and the wait of overlap.
static void compute(void);

// Joins the job, and sets rank and ranks.
static void library_init(int *argc, char ***argv);
// Lets the library move messages that it has held back.
static void library_progress(void);
static const char *library_version(void);
static void library_finalize(void);
// Ends the job after a failure.
static void library_abort(void);
