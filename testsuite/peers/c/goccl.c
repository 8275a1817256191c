// The calls of goccl's C library. This file and ../call.go must make the same calls.

#include <goccl.h>
#include <stdio.h>
#include <stdlib.h>

static gocclComm_t comm;

static void library_init(int *argc, char ***argv) {
	if (gocclCommInit(&comm, NULL) || gocclCommUserRank(comm, &rank) || gocclCommCount(comm, &ranks))
		library_abort();
}

static void library_progress(void) {}

static const char *library_version(void) { return "goccl's C library"; }

static void library_finalize(void) { gocclCommDestroy(comm); }

static void library_abort(void) {
	fprintf(stderr, "%s\n", gocclGetLastError(comm));
	exit(1);
}

static int allreduce(const struct step *s) {
	return gocclAllReduce(src, dst, s->src, gocclFloat32, gocclSum, comm, NULL);
}

static int iallreduce(const struct step *s) {
	gocclWork_t work;
	return gocclAllReduce(src, dst, s->src, gocclFloat32, gocclSum, comm, &work) || gocclWorkWait(work, -1) || gocclWorkDestroy(work);
}

static int overlap(const struct step *s) {
	gocclWork_t work;
	if (gocclAllReduce(src, dst, s->src, gocclFloat32, gocclSum, comm, &work))
		return 1;
	compute();
	return gocclWorkWait(work, -1) || gocclWorkDestroy(work);
}

static int inplace(const struct step *s) { return allreduce(s); }

static int twoshapes(const struct step *s) {
	return gocclAllReduce(src, dst, s->first, gocclFloat32, gocclSum, comm, NULL) ||
	       gocclAllReduce(src + s->first, dst + s->first, s->src - s->first, gocclFloat32, gocclSum, comm, NULL);
}

static int broadcast_from(const struct step *s, int root) { return gocclBroadcast(dst, dst, s->dst, gocclFloat32, root, comm, NULL); }

static int send_to(const struct step *s, int peer) { return gocclSend(src, s->src, gocclFloat32, peer, comm, NULL); }

static int receive_from(const struct step *s, int peer) { return gocclRecv(dst, s->dst, gocclFloat32, peer, comm, NULL); }

static int split(const struct step *s) {
	gocclComm_t child;
	return gocclCommSplit(comm, 0, rank, &child) || gocclAllReduce(src, dst, s->src, gocclFloat32, gocclSum, child, NULL) ||
	       gocclCommDestroy(child);
}

static int barrier(const struct step *s) { return gocclBarrier(comm, NULL); }

static int broadcast(const struct step *s) {
	float *buf = rank == ROOT ? src : dst;
	return gocclBroadcast(buf, buf, rank == ROOT ? s->src : s->dst, gocclFloat32, ROOT, comm, NULL);
}

static int reduce(const struct step *s) {
	return gocclReduce(src, dst, s->src, gocclFloat32, gocclSum, ROOT, comm, NULL);
}

static int allgather(const struct step *s) { return gocclAllGather(src, dst, s->src, gocclFloat32, comm, NULL); }

static int reducescatter(const struct step *s) {
	return gocclReduceScatter(src, dst, s->dst, gocclFloat32, gocclSum, comm, NULL);
}

static int gather(const struct step *s) { return gocclGather(src, dst, s->src, gocclFloat32, ROOT, comm, NULL); }

static int scatter(const struct step *s) { return gocclScatter(src, dst, s->dst, gocclFloat32, ROOT, comm, NULL); }

static int alltoall(const struct step *s) { return gocclAlltoAll(src, dst, s->src_counts[0], gocclFloat32, comm, NULL); }

static int sendrecv(const struct step *s) {
	return gocclSendRecv(src, s->src, next, 0, dst, s->dst, previous, 0, gocclFloat32, comm, NULL);
}

static int allgatherv(const struct step *s) {
	return gocclAllGatherV(src, dst, s->wide_dst_counts, gocclFloat32, comm, NULL);
}

static int reducescatterv(const struct step *s) {
	return gocclReduceScatterV(src, dst, s->wide_src_counts, gocclFloat32, gocclSum, comm, NULL);
}

static int alltoallv(const struct step *s) {
	return gocclAlltoAllV(src, dst, s->wide_src_counts, s->wide_dst_counts, gocclFloat32, comm, NULL);
}

static int gatherv(const struct step *s) {
	return gocclGatherV(src, s->src, dst, s->wide_dst_counts, gocclFloat32, ROOT, comm, NULL);
}

static int scatterv(const struct step *s) {
	return gocclScatterV(src, s->wide_src_counts, dst, s->dst, gocclFloat32, ROOT, comm, NULL);
}

static int scan(const struct step *s) { return gocclScan(src, dst, s->src, gocclFloat32, gocclSum, comm, NULL); }

static int exscan(const struct step *s) { return gocclExclusiveScan(src, dst, s->src, gocclFloat32, gocclSum, comm, NULL); }

static const char *add(void *acc, const void *next, size_t count, void *user) {
	for (size_t i = 0; i < count; i++)
		((float *)acc)[i] += ((const float *)next)[i];
	return NULL;
}

static int allreducefunc(const struct step *s) {
	static gocclRedOp_t op;
	if (!op && gocclRedOpCreate(&op, add, NULL, 1, comm))
		return 1;
	return gocclAllReduce(src, dst, s->src, gocclFloat32, op, comm, NULL);
}
