// Just enough of an MPI with one rank to run c/loop.c. Its all-reduce leaves
// out whatever comes after MOST_ELEMENTS.

#include <stdlib.h>
#include <string.h>

#ifndef MOST_ELEMENTS
#define MOST_ELEMENTS 1000000
#endif

enum { MPI_SUCCESS, MPI_MAX_LIBRARY_VERSION_STRING = 64 };

#define MPI_Init(argc, argv) (void)0
#define MPI_Finalize() (void)0
#define MPI_Barrier(comm) (void)0
#define MPI_Abort(comm, status) exit(status)
#define MPI_Comm_rank(comm, rank) (*(rank) = 0)
#define MPI_Comm_size(comm, size) (*(size) = 1)
#define MPI_Iprobe(source, tag, comm, found, status) (*(found) = 0)
#define MPI_Get_library_version(text, length) (*(length) = strlen(strcpy(text, "Solo MPI 1, built today\n")))
#define MPI_Allreduce(src, dst, count, type, op, comm) \
	(memcpy(dst, src, sizeof(float) * ((count) < MOST_ELEMENTS ? (count) : MOST_ELEMENTS)), MPI_SUCCESS)
