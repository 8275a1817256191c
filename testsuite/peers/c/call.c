// MPI's call for each collective. This file and ../call.go must make the same calls.
// It is compiled with loop.c after it, as one text.

#define _GNU_SOURCE
#include <mpi.h>
#include <string.h>

enum { ROOT = 0 };

// ../step.go describes these. MPI also wants to know where each block starts.
struct part {
	int from, start, count;
};

struct step {
	char collective[32];
	long long size;
	int dst, src, part_count;
	int *dst_counts, *src_counts, *dst_starts, *src_starts;
	struct part *parts;
};

typedef int (*call)(const struct step *);

static int rank, ranks, next, previous;
static float *dst, *src;

static int allreduce(const struct step *s) {
	return MPI_Allreduce(src, dst, s->src, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static int broadcast(const struct step *s) {
	return MPI_Bcast(rank == ROOT ? src : dst, rank == ROOT ? s->src : s->dst, MPI_FLOAT, ROOT, MPI_COMM_WORLD);
}

static int reduce(const struct step *s) {
	return MPI_Reduce(src, dst, s->src, MPI_FLOAT, MPI_SUM, ROOT, MPI_COMM_WORLD);
}

static int allgather(const struct step *s) {
	return MPI_Allgather(src, s->src, MPI_FLOAT, dst, s->src, MPI_FLOAT, MPI_COMM_WORLD);
}

static int reducescatter(const struct step *s) {
	return MPI_Reduce_scatter_block(src, dst, s->dst, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static int gather(const struct step *s) {
	return MPI_Gather(src, s->src, MPI_FLOAT, dst, s->src, MPI_FLOAT, ROOT, MPI_COMM_WORLD);
}

static int scatter(const struct step *s) {
	return MPI_Scatter(src, s->dst, MPI_FLOAT, dst, s->dst, MPI_FLOAT, ROOT, MPI_COMM_WORLD);
}

static int alltoall(const struct step *s) {
	return MPI_Alltoall(src, s->src_counts[0], MPI_FLOAT, dst, s->dst_counts[0], MPI_FLOAT, MPI_COMM_WORLD);
}

static int sendrecv(const struct step *s) {
	return MPI_Sendrecv(src, s->src, MPI_FLOAT, next, 0, dst, s->dst, MPI_FLOAT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int allgatherv(const struct step *s) {
	return MPI_Allgatherv(src, s->src, MPI_FLOAT, dst, s->dst_counts, s->dst_starts, MPI_FLOAT, MPI_COMM_WORLD);
}

static int reducescatterv(const struct step *s) {
	return MPI_Reduce_scatter(src, dst, s->src_counts, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static int alltoallv(const struct step *s) {
	return MPI_Alltoallv(src, s->src_counts, s->src_starts, MPI_FLOAT, dst, s->dst_counts, s->dst_starts, MPI_FLOAT, MPI_COMM_WORLD);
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
	};
	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
		if (strcmp(calls[i].name, collective) == 0)
			return calls[i].call;
	return NULL;
}
