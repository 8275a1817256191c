// Just enough of an MPI with one rank to run c/loop.c. Its collectives leave
// out whatever comes after MOST_ELEMENTS.

#pragma once
#include <stdlib.h>
#include <string.h>

#ifndef MOST_ELEMENTS
#define MOST_ELEMENTS 1000000
#endif

enum { MPI_SUCCESS, MPI_MAX_LIBRARY_VERSION_STRING = 64 };

typedef int MPI_Request, MPI_Comm, MPI_Datatype, MPI_Op;

#define MPI_IN_PLACE NULL

#define MPI_Init(argc, argv) (void)0
#define MPI_Finalize() (void)0
#define MPI_Barrier(comm) MPI_SUCCESS
#define MPI_Abort(comm, status) exit(status)
#define MPI_Comm_rank(comm, rank) (*(rank) = 0)
#define MPI_Comm_size(comm, size) (*(size) = 1)
#define MPI_Comm_split(comm, color, key, child) (*(child) = 0)
#define MPI_Comm_free(comm) (*(comm) = 0)
#define MPI_Iprobe(source, tag, comm, found, status) (*(found) = 0)
#define MPI_Get_library_version(text, length) (*(length) = strlen(strcpy(text, "Solo MPI 1, built today\n")))

static int move(const float *src, float *dst, int count) {
	if (src != MPI_IN_PLACE)
		memcpy(dst, src, sizeof(float) * (count < MOST_ELEMENTS ? count : MOST_ELEMENTS));
	return MPI_SUCCESS;
}

#define MPI_Bcast(buf, count, ...) MPI_SUCCESS
#define MPI_Send(...) MPI_SUCCESS
#define MPI_Recv(...) MPI_SUCCESS
#define MPI_Allreduce(src, dst, count, ...) move(src, dst, count)
#define MPI_Iallreduce(src, dst, count, ...) move(src, dst, count)
#define MPI_Wait(request, status) MPI_SUCCESS
#define MPI_Reduce(src, dst, count, ...) move(src, dst, count)
#define MPI_Reduce_scatter_block(src, dst, count, ...) move(src, dst, count)
#define MPI_Reduce_scatter(src, dst, counts, ...) move(src, dst, (counts)[0])
#define MPI_Allgather(src, count, type, dst, ...) move(src, dst, count)
#define MPI_Allgatherv(src, count, type, dst, ...) move(src, dst, count)
#define MPI_Gather(src, count, type, dst, ...) move(src, dst, count)
#define MPI_Scatter(src, count, type, dst, ...) move(src, dst, count)
#define MPI_Alltoall(src, count, type, dst, ...) move(src, dst, count)
#define MPI_Alltoallv(src, counts, starts, type, dst, ...) move((src) + (starts)[0], dst, (counts)[0])
#define MPI_Sendrecv(src, count, type, peer, tag, dst, ...) move(src, dst, count)
#define MPI_Gatherv(src, count, type, dst, ...) move(src, dst, count)
#define MPI_Scatterv(src, counts, starts, type, dst, count, ...) move(src, dst, count)
#define MPI_Scan(src, dst, count, ...) move(src, dst, count)
#define MPI_Exscan(src, dst, count, ...) MPI_SUCCESS
#define MPI_Op_create(function, commutes, op) MPI_SUCCESS
