// One MPI rank of the benchmark. This file and ../loop.go are twins: change
// both or neither. ../plan.go describes the arguments and the record.

#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { PAGE = 4096, BOARD_SIZE = 4096, CLOCK_READS = 10000, MEETINGS = 100, PERIOD = 251 };

static struct board {
	_Atomic uint64_t arrivals;
	char pad[120];
	_Atomic uint64_t last_call;
} *board;

static int rank, ranks, crowded;
static uint64_t calls_made, arrivals;
static float *dst, *src, input[2 * PERIOD], want[2 * PERIOD];

static void fail(const char *what) {
	fprintf(stderr, "rank %d: %s\n", rank, what);
	MPI_Abort(MPI_COMM_WORLD, 1);
	exit(1);
}

static int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (int64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

static void meet(void) {
	arrivals += ranks;
	atomic_fetch_add(&board->arrivals, 1);
	for (unsigned spins = 1; atomic_load(&board->arrivals) < arrivals; spins++) {
		if (crowded)
			sched_yield();
		// MPI may hold back a message that a peer needs until this rank calls it
		// again. A wait this long is far beyond the skew of a timed call.
		if (spins % (crowded ? 1u << 12 : 1u << 24) == 0) {
			int found;
			MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
		}
	}
}

// Called through pointers, so that the compiler cannot put string instructions,
// which treat the cache differently, in place of the library's vector loops.
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;
static int (*volatile compare)(const void *, const void *, size_t) = memcmp;

static size_t part_size(size_t left) { return (left < PERIOD ? left : PERIOD) * sizeof(float); }

static void fill(float *buf, size_t count, const float *pattern) {
	for (size_t i = 0; i < count; i += PERIOD)
		copy(buf + i, pattern, part_size(count - i));
}

static int repeats(const float *buf, size_t count, const float *pattern) {
	for (size_t i = 0; i < count; i += PERIOD)
		if (compare(buf + i, pattern, part_size(count - i)) != 0)
			return 0;
	return 1;
}

static double run_batch(size_t count, int64_t batch_time) {
	int64_t deadline = now() + batch_time, total = 0;
	for (int calls = 1;; calls++) {
		calls_made++;
		int shift = calls_made % PERIOD;
		fill(src, count, input + shift);

		meet();
		int64_t start = now();
		int err = MPI_Allreduce(src, dst, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
		int64_t end = now();
		if (err != MPI_SUCCESS)
			fail("MPI_Allreduce failed");
		total += end - start;
		if (rank == 0 && end >= deadline)
			atomic_store(&board->last_call, calls_made);
		meet();
		int last = atomic_load(&board->last_call) == calls_made;

		if (!repeats(dst, count, want + shift)) {
			char text[64];
			snprintf(text, sizeof text, "wrong result at %zu bytes", count * sizeof(float));
			fail(text);
		}
		if (last)
			return (double)total / calls;
	}
}

static double distance(void) {
	if (crowded)
		return 0;
	int64_t least = INT64_MAX;
	for (int batch = 0; batch < 5; batch++) {
		int64_t start = now();
		for (int i = 0; i < MEETINGS; i++)
			meet();
		int64_t total = now() - start;
		if (total < least)
			least = total;
	}
	return (double)least / MEETINGS;
}

static double clock_cost(void) {
	int64_t least = INT64_MAX;
	for (int batch = 0; batch < 5; batch++) {
		int64_t total = 0;
		for (int i = 0; i < CLOCK_READS; i++) {
			int64_t start = now();
			total += now() - start;
		}
		if (total < least)
			least = total;
	}
	return (double)least / CLOCK_READS;
}

static void prepare(const char *dir, size_t max_size) {
	char path[PAGE];
	snprintf(path, sizeof path, "%s/board", dir);
	board = mmap(NULL, BOARD_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
	if (board == MAP_FAILED)
		fail("cannot map the board");
	for (int i = 0; i < 2 * PERIOD; i++) {
		input[i] = (i % PERIOD + 1) * (rank + 1);
		want[i] = (i % PERIOD + 1) * ranks * (ranks + 1) / 2;
	}
	if (posix_memalign((void **)&src, PAGE, max_size) || posix_memalign((void **)&dst, PAGE, max_size))
		fail("out of memory");
}

// Prints the first line of the library's version, up to a comma, as JSON text.
static void print_version(FILE *out) {
	static char version[MPI_MAX_LIBRARY_VERSION_STRING];
	int length;
	MPI_Get_library_version(version, &length);
	for (const char *c = version; *c && *c != '\n' && *c != ','; c++)
		fputc(*c < ' ' || *c == '"' || *c == '\\' ? ' ' : *c, out);
}

static void print_times(FILE *out, const char *name, const double *times, int sizes, int batches) {
	fprintf(out, ",\"%s\":[", name);
	for (int size = 0; size < sizes; size++) {
		fprintf(out, "%s[", size ? "," : "");
		for (int batch = 0; batch < batches; batch++)
			fprintf(out, "%s%f", batch ? "," : "", *times++);
		fprintf(out, "]");
	}
	fprintf(out, "]");
}

static void write_record(const char *dir, const double *means, const double *distances, int sizes, int batches) {
	char path[PAGE];
	snprintf(path, sizeof path, "%s/%d", dir, rank);
	FILE *out = fopen(path, "w");
	cpu_set_t cpus;
	if (!out || sched_getaffinity(0, sizeof cpus, &cpus) != 0)
		fail("cannot write the record");
	fprintf(out, "{\"version\":\"");
	print_version(out);
	fprintf(out, "\",\"clock\":%f,\"cpus\":[", clock_cost());
	for (int cpu = 0, printed = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus))
			fprintf(out, "%s%d", printed++ ? "," : "", cpu);
	fprintf(out, "]");
	print_times(out, "batches", means, sizes, batches);
	print_times(out, "distances", distances, sizes, batches);
	fprintf(out, "}\n");
	if (fclose(out) != 0)
		fail("cannot write the record");
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (argc < 6)
		fail("usage: loop DIR CROWDED BATCHES NANOSECONDS SIZE...");
	const char *dir = argv[1];
	crowded = atoi(argv[2]);
	int batches = atoi(argv[3]), sizes = argc - 5;
	int64_t batch_time = atoll(argv[4]);
	char **size_args = argv + 5;

	size_t max_size = 0;
	for (int size = 0; size < sizes; size++)
		if ((size_t)atoll(size_args[size]) > max_size)
			max_size = atoll(size_args[size]);
	prepare(dir, max_size);
	double *means = malloc(sizeof(double) * sizes * batches);
	double *distances = malloc(sizeof(double) * sizes * batches);
	if (!means || !distances)
		fail("out of memory");
	MPI_Barrier(MPI_COMM_WORLD);

	for (int size = 0; size < sizes; size++)
		for (int batch = 0; batch < batches; batch++) {
			means[size * batches + batch] = run_batch(atoll(size_args[size]) / sizeof(float), batch_time);
			distances[size * batches + batch] = distance();
		}
	write_record(dir, means, distances, sizes, batches);
	MPI_Finalize();
	return 0;
}
