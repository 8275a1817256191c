/*
 * Functions for the Python package alone. They are not installed, and may change
 * with any version: exports.map keeps them out of libgoccl.so.
 */
#ifndef GOCCL_PYTHON_H
#define GOCCL_PYTHON_H

#include "goccl.h"

/* These are ccl.NewLocalID and ccl.ExposeID. The second replaces *id. */
gocclResult_t pythonNewLocalId(gocclUniqueId *id, const char *const *params);
gocclResult_t pythonExposeId(gocclUniqueId *id, const char *const *params);

/* An X25519 key, and an id that HPKE (RFC 9180) has encrypted to one. */
typedef struct {
	unsigned char bytes[32];
} pythonKey;
typedef struct {
	unsigned char bytes[32 + GOCCL_UNIQUE_ID_BYTES + 16];
} pythonSealedId;

gocclResult_t pythonNewKeyPair(pythonKey *private_key, pythonKey *public_key);
gocclResult_t pythonSealId(pythonSealedId *sealed, const gocclUniqueId *id, const pythonKey *public_key);
gocclResult_t pythonUnsealId(gocclUniqueId *id, const pythonSealedId *sealed, const pythonKey *private_key);

/* Has every child forked from now on get a private copy of a whole block from gocclMemAlloc. It sets no last error. */
gocclResult_t pythonCopyOnFork(void *ptr, size_t bytes);

/* Frees this process's share of the copies that were made for earlier forks. */
void pythonReleaseSnapshots(void);

/* Closes the communicators that have no call in progress, and waits for none. It is for the end of the process. */
void pythonCloseIdle(void);

/*
 * With 1, sets the thread's last error and returned strings aside. With 0, brings them back.
 * The calls in between, which are those of finalizers, then neither replace nor free them.
 */
void pythonSetAside(int aside);

/* Fails the communicator on all ranks, and blames this one. code is gocclInvalidArgument or gocclAborted. */
gocclResult_t pythonRefuse(gocclComm_t comm, gocclResult_t code, const char *reason);

#endif
