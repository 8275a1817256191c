/*
 * goccl's C interface. It follows NCCL's, with host memory in place of device
 * memory and a work handle in place of a stream. docs/c.md is the guide.
 *
 * A function that returns a gocclResult_t returns gocclInvalidArgument for a
 * null or stale handle. In a process that was forked after the library was
 * loaded, it returns gocclInvalidUsage and writes nothing. All are safe from any
 * thread, but a communicator takes one thread at a time into the calls that
 * involve other ranks, and refuses a second.
 */
#ifndef GOCCL_H
#define GOCCL_H

#include <stddef.h>
#include <stdint.h>

#include "goccl_spec.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GOCCL_VERSION(major, minor, patch) ((major) * 10000 + (minor) * 100 + (patch))
#define GOCCL_VERSION_CODE GOCCL_VERSION(GOCCL_MAJOR, GOCCL_MINOR, GOCCL_PATCH)

/* Gives the library's GOCCL_VERSION_CODE. */
gocclResult_t gocclGetVersion(int *version);

/* Errors. These three also work in a forked child. */

/* Returns a constant description of a result. */
const char *gocclGetErrorString(gocclResult_t result);

typedef struct gocclComm *gocclComm_t;

/*
 * Returns the message of this thread's last failed call, or "". It lasts until
 * the thread's next failure. As in NCCL, comm is ignored and may be NULL.
 */
const char *gocclGetLastError(gocclComm_t comm);

/* Returns the *count ranks at fault in that failure, which last as long. */
const int *gocclGetLastErrorRanks(int *count);

/*
 * Has this thread's blocking calls call check(arg), on this thread, about ten
 * times a second while they wait. If it returns other than 0, the call gives up
 * with gocclAborted, which fails its communicator. NULL removes the check.
 * gocclWorkWait and gocclCommDestroy do not use it.
 */
gocclResult_t gocclSetInterruptCheck(int (*check)(void *arg), void *arg);

/*
 * Communicators. Where a function takes params, that is NULL, or strings such
 * as "GOCCL_ALGO=Ring" with a NULL after the last. They override the
 * environment, which is read at each init. After an error, *comm is NULL.
 */

#define GOCCL_UNIQUE_ID_BYTES 128
typedef struct {
	char internal[GOCCL_UNIQUE_ID_BYTES];
} gocclUniqueId;

/* Serves one rendezvous from this process. The id carries its secret. */
gocclResult_t gocclGetUniqueId(gocclUniqueId *id);
gocclResult_t gocclGetUniqueIdConfig(gocclUniqueId *id, const char *const *params);

/* Joins the ranks that meet by id, and returns once all have come. */
gocclResult_t gocclCommInitRank(gocclComm_t *comm, int nranks, gocclUniqueId id, int rank);
gocclResult_t gocclCommInitRankConfig(gocclComm_t *comm, int nranks, gocclUniqueId id, int rank, const char *const *params);

/* Joins the job that a launcher started. Without one, the size is 1. */
gocclResult_t gocclCommInit(gocclComm_t *comm, const char *const *params);

/* Makes nranks ranks in this process. */
gocclResult_t gocclCommInitAll(gocclComm_t *comms, int nranks, const char *const *params);

/* A collective. Ranks of one color are numbered by key. GOCCL_SPLIT_NOCOLOR gets NULL. */
#define GOCCL_SPLIT_NOCOLOR (-1)
gocclResult_t gocclCommSplit(gocclComm_t comm, int color, int key, gocclComm_t *newcomm);

/* A collective of the survivors, which goccl finds by itself. comm is then only to be destroyed. */
gocclResult_t gocclCommShrink(gocclComm_t comm, gocclComm_t *newcomm);

/* Meets the replacements of lost ranks, which call gocclCommInit. */
gocclResult_t gocclCommGrow(gocclComm_t comm, gocclComm_t *newcomm);

/* Meets newcomers that call gocclCommInitRank. This rank keeps its number. */
gocclResult_t gocclCommGrowById(gocclComm_t comm, int nranks, gocclUniqueId id, gocclComm_t *newcomm);

/* Fails the communicator on all ranks, and ends the calls in progress. The handle stays valid. */
gocclResult_t gocclCommRevoke(gocclComm_t comm);

/* Waits for this rank's started calls, and frees the communicator. It is refused during another thread's call. */
gocclResult_t gocclCommDestroy(gocclComm_t comm);

/* Revokes and destroys. */
gocclResult_t gocclCommAbort(gocclComm_t comm);

gocclResult_t gocclCommCount(gocclComm_t comm, int *count);
gocclResult_t gocclCommUserRank(gocclComm_t comm, int *rank);

/* Lists the ranks that took part in the last collective. *count is set even if capacity is too small. */
gocclResult_t gocclCommLive(gocclComm_t comm, int *ranks, int capacity, int *count);

/* The parts of GOCCL_TIMEOUT, where 0 is off, and GOCCL_HEARTBEAT_INTERVAL, in seconds. */
typedef struct {
	double op, node, job, heartbeat;
} gocclTimeouts_t;

gocclResult_t gocclCommGetTimeouts(gocclComm_t comm, gocclTimeouts_t *timeouts);

/* Replaces this rank's limits, also for a call in progress. */
gocclResult_t gocclCommSetTimeouts(gocclComm_t comm, const gocclTimeouts_t *timeouts);

/* Gives zeroed memory that ranks on this host use without a copy. It outlives comm. */
gocclResult_t gocclMemAlloc(void **ptr, size_t bytes, gocclComm_t comm);
gocclResult_t gocclMemFree(void *ptr);

/* Makes an op that sums each rank's input times its own *scalar, for calls on comm with that type. */
gocclResult_t gocclRedOpCreatePreMulSum(gocclRedOp_t *op, const void *scalar, gocclDataType_t type, gocclComm_t comm);
gocclResult_t gocclRedOpDestroy(gocclRedOp_t op, gocclComm_t comm);

/*
 * Calls that move data. Counts are elements, and lists have one for each rank.
 *
 * With work NULL, a call returns when it has ended. Otherwise it is started and
 * *work is set: leave its buffers alone until gocclWorkWait has returned other
 * than gocclInProgress. Lists of counts are copied at once.
 *
 * A bad argument fails the communicator on all ranks.
 */
typedef struct gocclWork *gocclWork_t;

gocclResult_t gocclAllReduce(const void *sendbuff, void *recvbuff, size_t count, gocclDataType_t type, gocclRedOp_t op, gocclComm_t comm, gocclWork_t *work);

/* recvbuff is ignored off the root. */
gocclResult_t gocclReduce(const void *sendbuff, void *recvbuff, size_t count, gocclDataType_t type, gocclRedOp_t op, int root, gocclComm_t comm, gocclWork_t *work);

/* sendbuff is ignored off the root. */
gocclResult_t gocclBroadcast(const void *sendbuff, void *recvbuff, size_t count, gocclDataType_t type, int root, gocclComm_t comm, gocclWork_t *work);

/* In these five, count is that of one rank's block. Gather's recvbuff and scatter's sendbuff are ignored off the root. */
gocclResult_t gocclAllGather(const void *sendbuff, void *recvbuff, size_t count, gocclDataType_t type, gocclComm_t comm, gocclWork_t *work);
gocclResult_t gocclReduceScatter(const void *sendbuff, void *recvbuff, size_t count, gocclDataType_t type, gocclRedOp_t op, gocclComm_t comm, gocclWork_t *work);
gocclResult_t gocclAlltoAll(const void *sendbuff, void *recvbuff, size_t count, gocclDataType_t type, gocclComm_t comm, gocclWork_t *work);
gocclResult_t gocclGather(const void *sendbuff, void *recvbuff, size_t count, gocclDataType_t type, int root, gocclComm_t comm, gocclWork_t *work);
gocclResult_t gocclScatter(const void *sendbuff, void *recvbuff, size_t count, gocclDataType_t type, int root, gocclComm_t comm, gocclWork_t *work);

/* The uneven forms. Blocks lie back to back. They take no PreMulSum. */
gocclResult_t gocclAllGatherV(const void *sendbuff, void *recvbuff, const size_t *counts, gocclDataType_t type, gocclComm_t comm, gocclWork_t *work);
gocclResult_t gocclReduceScatterV(const void *sendbuff, void *recvbuff, const size_t *counts, gocclDataType_t type, gocclRedOp_t op, gocclComm_t comm, gocclWork_t *work);
gocclResult_t gocclAlltoAllV(const void *sendbuff, void *recvbuff, const size_t *sendcounts, const size_t *recvcounts, gocclDataType_t type, gocclComm_t comm, gocclWork_t *work);

gocclResult_t gocclBarrier(gocclComm_t comm, gocclWork_t *work);

/* A blocking collective, not for groups. It gives gocclInconsistentData if the ranks' bytes differ; comm stays usable. */
gocclResult_t gocclVerify(const void *buff, size_t bytes, gocclComm_t comm);

/* A message must have the type and count of its receive. These two use tag 0. */
gocclResult_t gocclSend(const void *sendbuff, size_t count, gocclDataType_t type, int peer, gocclComm_t comm, gocclWork_t *work);
gocclResult_t gocclRecv(void *recvbuff, size_t count, gocclDataType_t type, int peer, gocclComm_t comm, gocclWork_t *work);

#define GOCCL_ANY_SOURCE (-2147483647 - 1)
#define GOCCL_ANY_TAG (-2147483647)
typedef struct {
	int rank, tag;
} gocclEnvelope_t;

/* Tags are from 0 up. from may be NULL; it is filled by the call, gocclGroupEnd or gocclWorkWait that reports success. */
gocclResult_t gocclSendTagged(const void *sendbuff, size_t count, gocclDataType_t type, int peer, int tag, gocclComm_t comm, gocclWork_t *work);
gocclResult_t gocclRecvTagged(void *recvbuff, size_t count, gocclDataType_t type, int peer, int tag, gocclEnvelope_t *from, gocclComm_t comm, gocclWork_t *work);

/*
 * Groups belong to a thread, and nest. Within one, calls that move data (with
 * work NULL) or that make one communicator are only recorded. The outermost end
 * makes them together, on any number of communicators. If a call returned an
 * error, none is made, the end returns that error, and all the group's
 * communicators fail. What only the end finds, such as a bad root or an overlap,
 * fails the call's own communicator; the others' calls are made.
 */
gocclResult_t gocclGroupStart(void);
gocclResult_t gocclGroupEnd(void);

/* Ends the outermost group. It waits for new communicators, and only starts the other calls. */
gocclResult_t gocclGroupEndAsync(gocclWork_t *work);

/* Returns the work's result, or gocclInProgress once the seconds have passed. 0 only looks, and below 0 is for ever. */
gocclResult_t gocclWorkWait(gocclWork_t work, double seconds);

/* Has token's 8 bytes written to fd, such as a pipe or an eventfd, once the work has ended. fd is duplicated: once for all works, if it is a pipe. */
gocclResult_t gocclWorkNotify(gocclWork_t work, int fd, uint64_t token);

/* Is gocclCommLive as the work's last collective left it. Before success, it returns what gocclWorkWait would. */
gocclResult_t gocclWorkLive(gocclWork_t work, int *ranks, int capacity, int *count);

/* Frees the handle, which each work needs. Calls that have not ended go on, and still use their buffers. */
gocclResult_t gocclWorkDestroy(gocclWork_t work);

/*
 * Parameters. An unknown key, another type than the parameter's, a bad value
 * and a short buffer are gocclInvalidArgument. A string or table that is
 * returned lasts until this thread next calls the same function.
 */
typedef struct gocclParamHandle *gocclParamHandle_t;

/* key is a variable's whole name. The handle lasts for ever. */
gocclResult_t gocclParamBind(gocclParamHandle_t *handle, const char *key);

/* A size is an int64, and an enum a string. Booleans, durations and lists have no getter of their own. */
gocclResult_t gocclParamGetI8(gocclParamHandle_t handle, int8_t *value);
gocclResult_t gocclParamGetI16(gocclParamHandle_t handle, int16_t *value);
gocclResult_t gocclParamGetI32(gocclParamHandle_t handle, int32_t *value);
gocclResult_t gocclParamGetI64(gocclParamHandle_t handle, int64_t *value);
gocclResult_t gocclParamGetU8(gocclParamHandle_t handle, uint8_t *value);
gocclResult_t gocclParamGetU16(gocclParamHandle_t handle, uint16_t *value);
gocclResult_t gocclParamGetU32(gocclParamHandle_t handle, uint32_t *value);
gocclResult_t gocclParamGetU64(gocclParamHandle_t handle, uint64_t *value);
gocclResult_t gocclParamGetStr(gocclParamHandle_t handle, const char **value);

/*
 * Copies a value's *length bytes: a number, one byte for a boolean, an int64 of
 * nanoseconds for a duration, or else text with its NUL. If capacity is too
 * small, it sets only *length.
 */
gocclResult_t gocclParamGet(gocclParamHandle_t handle, void *buff, int capacity, int *length);

/* Gives any parameter as text, with secrets hidden. *length leaves out the NUL. */
gocclResult_t gocclParamGetParameter(const char *key, const char **value, int *length);

/* These cover the published parameters, or all with GOCCL_PARAM_DUMP_ALL. The dump goes to stderr. */
gocclResult_t gocclParamGetAllParameterKeys(const char ***table, int *length);
gocclResult_t gocclParamDumpAll(void);

#ifdef __cplusplus
}
#endif

#endif
