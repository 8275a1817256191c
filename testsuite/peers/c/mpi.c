// MPI's calls. This file and ../call.go must make the same calls.

#include <mpi.h>

static void library_init(int *argc, char ***argv) {
	MPI_Init(argc, argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

static void library_progress(void) {
	int found;
	MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static const char *library_version(void) {
	static char version[MPI_MAX_LIBRARY_VERSION_STRING];
	int length;
	MPI_Get_library_version(version, &length);
	return version;
}

static void library_finalize(void) { MPI_Finalize(); }

static void library_abort(void) { MPI_Abort(MPI_COMM_WORLD, 1); }

static int allreduce(const struct step *s) {
	return MPI_Allreduce(src, dst, s->src, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static int iallreduce(const struct step *s) {
	MPI_Request request;
	return MPI_Iallreduce(src, dst, s->src, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request) || MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int overlap(const struct step *s) {
	MPI_Request request;
	if (MPI_Iallreduce(src, dst, s->src, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request))
		return 1;
	compute();
	return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int inplace(const struct step *s) { return MPI_Allreduce(MPI_IN_PLACE, dst, s->src, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }

static int twoshapes(const struct step *s) {
	return MPI_Allreduce(src, dst, s->first, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD) ||
	       MPI_Allreduce(src + s->first, dst + s->first, s->src - s->first, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static int broadcast_from(const struct step *s, int root) { return MPI_Bcast(dst, s->dst, MPI_FLOAT, root, MPI_COMM_WORLD); }

static int send_to(const struct step *s, int peer) { return MPI_Send(src, s->src, MPI_FLOAT, peer, 0, MPI_COMM_WORLD); }

static int receive_from(const struct step *s, int peer) {
	return MPI_Recv(dst, s->dst, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int split(const struct step *s) {
	MPI_Comm child;
	return MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &child) || MPI_Allreduce(src, dst, s->src, MPI_FLOAT, MPI_SUM, child) ||
	       MPI_Comm_free(&child);
}

static int barrier(const struct step *s) { return MPI_Barrier(MPI_COMM_WORLD); }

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

static int gatherv(const struct step *s) {
	return MPI_Gatherv(src, s->src, MPI_FLOAT, dst, s->dst_counts, s->dst_starts, MPI_FLOAT, ROOT, MPI_COMM_WORLD);
}

static int scatterv(const struct step *s) {
	return MPI_Scatterv(src, s->src_counts, s->src_starts, MPI_FLOAT, dst, s->dst, MPI_FLOAT, ROOT, MPI_COMM_WORLD);
}

static int scan(const struct step *s) { return MPI_Scan(src, dst, s->src, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }

static int exscan(const struct step *s) { return MPI_Exscan(src, dst, s->src, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
	for (int i = 0, n = *count; i < n; i++)
		((float *)inout)[i] += ((float *)in)[i];
}

// The op does not commute, so that MPI too must keep the ranks' order.
static int allreducefunc(const struct step *s) {
	static MPI_Op op;
	static int made;
	if (!made && MPI_Op_create(add, 0, &op))
		return 1;
	made = 1;
	return MPI_Allreduce(src, dst, s->src, MPI_FLOAT, op, MPI_COMM_WORLD);
}
