// One rank of the benchmark. This file and ../loop.go must do the same: change
// both or neither. ../plan.go describes the plan and the record.

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { PAGE = 4096, SHARED_PAGE_SIZE = 4096, CLOCK_READS = 10000, BARRIER_REPEATS = 100, PERIOD = 251 };
enum { SPINS_BEFORE_YIELD = 1 << 14, COMPUTE_TIME = 40000 };

static struct shared_page {
	_Atomic uint64_t arrivals;
	char pad[120];
	_Atomic uint64_t last_call;
} *shared_page;

static int oversubscribed, batches, step_count, long_waits;
static float *dst_memory, *src_memory;
static long long batch_time;
static struct step *steps;
static uint64_t calls_made, arrivals;
static float (*patterns)[2 * PERIOD]; // each rank's input, then the sums of all, all but the last, and so on

static void fail(const char *what) {
	fprintf(stderr, "rank %d: %s\n", rank, what);
	library_abort();
	exit(1);
}

static void *allocate(size_t count, size_t size) {
	void *memory = calloc(count + 1, size);
	if (!memory)
		fail("out of memory");
	return memory;
}

static int64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (int64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

static void compute(void) {
	for (int64_t start = now(); now() - start < COMPUTE_TIME;)
		;
}

static void spin_barrier(void) {
	arrivals += ranks;
	atomic_fetch_add(&shared_page->arrivals, 1);
	uint64_t spins = 0, yields = 0;
	for (; atomic_load(&shared_page->arrivals) < arrivals; spins++) {
		if (!oversubscribed && spins < SPINS_BEFORE_YIELD)
			continue;
		sched_yield();
		// MPI may hold back a message that a peer needs until this rank calls it
		// again. A wait this long is far beyond the skew of a timed call.
		if (++yields % (1 << 12) == 0)
			library_progress();
	}
	if (spins > SPINS_BEFORE_YIELD)
		long_waits++;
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

static int holds(const float *buf, const struct step *s, int shift) {
	for (const struct part *p = s->parts; p < s->parts + s->part_count; buf += p++->count) {
		const float *want = patterns[p->from == FROM_FIRST_ROOT ? first_root : p->from] + (shift + p->start) % PERIOD;
		float grown[PERIOD];
		if (s->growth != 1) {
			for (int i = 0; i < PERIOD; i++)
				grown[i] = want[i] * (float)s->growth;
			want = grown;
		}
		if (!repeats(buf, p->count, want))
			return 0;
	}
	return 1;
}

static void fail_step(const char *what, const struct step *s) {
	char text[128];
	snprintf(text, sizeof text, "%s in %s of %lld bytes", what, s->collective, s->size);
	fail(text);
}

static int eachroot(const struct step *s) {
	int err = 0;
	for (int i = 0; i < ranks && !err; i++)
		err = broadcast_from(s, (first_root + i) % ranks);
	return err;
}

static int pingpong(const struct step *s) {
	int partner = rank ^ 1;
	if (partner >= ranks)
		return 0;
	if (partner > rank)
		return send_to(s, partner) || receive_from(s, partner);
	return receive_from(s, partner) || send_to(s, partner);
}

// Returns NULL for an unknown collective.
static call find_call(const char *collective) {
	static const struct {
		const char *name;
		call call;
	} calls[] = {
		{"allreduce", allreduce},
		{"broadcast", broadcast},
		{"reduce", reduce},
		{"allgather", allgather},
		{"reducescatter", reducescatter},
		{"gather", gather},
		{"scatter", scatter},
		{"alltoall", alltoall},
		{"sendrecv", sendrecv},
		{"allgatherv", allgatherv},
		{"reducescatterv", reducescatterv},
		{"alltoallv", alltoallv},
		{"gatherv", gatherv},
		{"scatterv", scatterv},
		{"scan", scan},
		{"exscan", exscan},
		{"allreducefunc", allreducefunc},
		{"barrier", barrier},
		{"iallreduce", iallreduce},
		{"split", split},
		{"inplace", inplace},
		{"twoshapes", twoshapes},
		{"eachroot", eachroot},
		{"pingpong", pingpong},
		{"overlap", overlap},
	};
	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
		if (strcmp(calls[i].name, collective) == 0)
			return calls[i].call;
	return NULL;
}

static double run_batch(const struct step *s) {
	call timed = find_call(s->collective);
	if (!timed)
		fail_step("no call", s);
	src = src_memory + s->src_offset;
	dst = s->in_place ? src : dst_memory + s->dst_offset;
	int64_t deadline = now() + batch_time, total = 0;
	for (int calls = 1;; calls++) {
		calls_made++;
		int shift = calls_made % PERIOD;
		first_root = shift % ranks;
		fill(src, s->src, patterns[rank] + shift);

		spin_barrier();
		int64_t start = now();
		int err = 0;
		for (int i = 0; i < s->repeats && !err; i++)
			err = timed(s);
		int64_t end = now();
		if (err)
			fail_step("the call failed", s);
		total += end - start;
		if (rank == 0 && end >= deadline)
			atomic_store(&shared_page->last_call, calls_made);
		spin_barrier();
		int last = atomic_load(&shared_page->last_call) == calls_made;

		if (!holds(dst, s, shift))
			fail_step("wrong result", s);
		if (last)
			return (double)total / calls / s->repeats / s->calls;
	}
}

static double distance(void) {
	if (oversubscribed)
		return 0;
	long_waits = 0;
	int64_t least = INT64_MAX;
	for (int batch = 0; batch < 5; batch++) {
		int64_t start = now();
		for (int i = 0; i < BARRIER_REPEATS; i++)
			spin_barrier();
		int64_t total = now() - start;
		if (total < least)
			least = total;
	}
	return long_waits > BARRIER_REPEATS ? 0 : (double)least / BARRIER_REPEATS;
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

static int read_step(FILE *in, struct step *s) {
	if (fscanf(in, "%31s %lld %d %d %d", s->collective, &s->size, &s->dst, &s->src, &s->part_count) != 5)
		return 0;
	if (fscanf(in, "%d %d %d %d %lf %d %d", &s->first, &s->in_place, &s->calls, &s->repeats, &s->growth, &s->dst_offset, &s->src_offset) != 7)
		return 0;
	s->dst_counts = allocate(ranks, sizeof(int));
	s->src_counts = allocate(ranks, sizeof(int));
	s->dst_starts = allocate(ranks + 1, sizeof(int));
	s->src_starts = allocate(ranks + 1, sizeof(int));
	s->wide_dst_counts = allocate(ranks, sizeof(size_t));
	s->wide_src_counts = allocate(ranks, sizeof(size_t));
	for (int i = 0; i < ranks; i++) {
		if (fscanf(in, "%d %d", &s->dst_counts[i], &s->src_counts[i]) != 2)
			return 0;
		s->dst_starts[i + 1] = s->dst_starts[i] + s->dst_counts[i];
		s->src_starts[i + 1] = s->src_starts[i] + s->src_counts[i];
		s->wide_dst_counts[i] = s->dst_counts[i];
		s->wide_src_counts[i] = s->src_counts[i];
	}
	s->parts = allocate(s->part_count, sizeof *s->parts);
	for (struct part *p = s->parts; p < s->parts + s->part_count; p++)
		if (fscanf(in, "%d %d %d", &p->from, &p->start, &p->count) != 3)
			return 0;
	return 1;
}

static void read_plan(const char *dir) {
	char path[PAGE];
	snprintf(path, sizeof path, "%s/plan-%d", dir, rank);
	FILE *in = fopen(path, "r");
	if (!in || fscanf(in, "%d %d %lld %d", &oversubscribed, &batches, &batch_time, &step_count) != 4)
		fail("cannot read the plan");
	steps = allocate(step_count, sizeof *steps);
	for (int i = 0; i < step_count; i++)
		if (!read_step(in, &steps[i]))
			fail("cannot read the plan");
	fclose(in);
}

static void prepare(const char *dir) {
	char path[PAGE];
	snprintf(path, sizeof path, "%s/shared-page", dir);
	shared_page = mmap(NULL, SHARED_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
	if (shared_page == MAP_FAILED)
		fail("cannot map the shared page");
	next = (rank + 1) % ranks;
	previous = (rank + ranks - 1) % ranks;
	patterns = allocate(2 * ranks, sizeof *patterns);
	for (int from = 0; from < ranks; from++)
		for (int i = 0; i < 2 * PERIOD; i++) {
			patterns[from][i] = (i % PERIOD + 1) * (from + 1);
			patterns[2 * ranks - 1 - from][i] = (i % PERIOD + 1) * (from + 1) * (from + 2) / 2;
		}
	int longest = 1;
	for (const struct step *s = steps; s < steps + step_count; s++) {
		longest = s->dst > longest ? s->dst : longest;
		longest = s->src > longest ? s->src : longest;
	}
	size_t size = longest * sizeof(float) + PAGE; // an offset is less than a page
	if (posix_memalign((void **)&src_memory, PAGE, size) || posix_memalign((void **)&dst_memory, PAGE, size))
		fail("out of memory");
}

// Prints the first line of the library's version, up to a comma, as JSON text.
static void print_version(FILE *out) {
	for (const char *c = library_version(); *c && *c != '\n' && *c != ','; c++)
		fputc(*c < ' ' || *c == '"' || *c == '\\' ? ' ' : *c, out);
}

static void print_times(FILE *out, const char *name, const double *times) {
	fprintf(out, ",\"%s\":[", name);
	for (int step = 0; step < step_count; step++) {
		fprintf(out, "%s[", step ? "," : "");
		for (int batch = 0; batch < batches; batch++)
			fprintf(out, "%s%f", batch ? "," : "", *times++);
		fprintf(out, "]");
	}
	fprintf(out, "]");
}

static void write_record(const char *dir, const double *means, const double *distances) {
	char path[PAGE];
	snprintf(path, sizeof path, "%s/record-%d", dir, rank);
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
	print_times(out, "batches", means);
	print_times(out, "distances", distances);
	fprintf(out, "}\n");
	if (fclose(out) != 0)
		fail("cannot write the record");
}

int main(int argc, char **argv) {
	library_init(&argc, &argv);
	if (argc != 2)
		fail("usage: loop DIR");
	const char *dir = argv[1];
	read_plan(dir);
	prepare(dir);
	double *means = allocate(step_count * batches, sizeof(double));
	double *distances = allocate(step_count * batches, sizeof(double));
	if (barrier(NULL))
		fail("the first barrier failed");

	for (int step = 0; step < step_count; step++)
		for (int batch = 0; batch < batches; batch++) {
			means[step * batches + batch] = run_batch(&steps[step]);
			distances[step * batches + batch] = distance();
		}
	write_record(dir, means, distances);
	library_finalize();
	return 0;
}
