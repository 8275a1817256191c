/*
 * goccl._native passes Python's calls to libgoccl, at a tenth of the cost of ctypes. It uses only the stable ABI of
 * Python 3.10, and does not link libgoccl: importing it starts no Go runtime.
 *
 * It handles the calls that succeed. Whatever is unusual, and every error, it leaves to the package's Python code,
 * whose classes derive from the types here. The GIL guards all fields and variables.
 */
#ifndef GOCCL_NATIVE_H
#define GOCCL_NATIVE_H

#define Py_LIMITED_API 0x030A0000
#include <Python.h>
#include <structmember.h>

#include "functions.h"

/* Python 3.10 exports the buffer protocol exactly as 3.11 made it stable, but its headers hide it. */
typedef struct {
	void *buf;
	PyObject *obj;
	Py_ssize_t len, itemsize;
	int readonly, ndim;
	char *format;
	Py_ssize_t *shape, *strides, *suboffsets;
	void *internal;
} Py_buffer;
PyAPI_FUNC(int) PyObject_GetBuffer(PyObject *, Py_buffer *, int);
PyAPI_FUNC(void) PyBuffer_Release(Py_buffer *);
enum { PyBUF_SIMPLE = 0, PyBUF_FORMAT = 4, PyBUF_ND = 8 };

#define LIBRARY_FUNCTIONS(X) \
	DATA_FUNCTIONS(X) \
	X(gocclGroupStart) X(gocclGroupEnd) X(gocclGroupEndAsync) X(gocclWorkDestroy) X(pythonWorkWait) X(pythonWorkHasSucceeded)

/* bind fills this in. No Comm exists before that. */
#define POINTER_TO(name) __typeof__(name) *name;
typedef struct {
	LIBRARY_FUNCTIONS(POINTER_TO)
} library_t;
extern library_t library;

/* What bind and register have been given. The references are never dropped. */
typedef struct {
	PyObject *interruptions;  /* A list, which is not empty if a signal handler has raised during a call. */
	PyObject *prepare_thread; /* It is called before a thread's first call. */
	PyObject *error;
	PyTypeObject *group, *work;
} package_t;
extern package_t package;

/* The kinds of call, as bits. A probe counts as a receive. */
enum { COLLECTIVES = 1, SENDS = 2, RECEIVES = 4 };

typedef struct {
	gocclResult_t (*invoke)(const arguments_t *, gocclComm_t, gocclWork_t *);
	int kinds;
} function_t;

/* describe_NAME is the module's function NAME. It takes the C function's arguments before the communicator, and returns a Call. */
#define DECLARE_FUNCTION(name) \
	extern const function_t function_##name; \
	PyObject *describe_##name(PyObject *, PyObject *);
DATA_FUNCTIONS(DECLARE_FUNCTION)

/* A call that has not been made. It keeps alive all that its arguments point to. */
typedef struct {
	PyObject_HEAD
	const function_t *function;
	PyObject *source; /* The arguments that it was made from, or NULL. */
	char has_function; /* It reduces by a Python function. */
	PyObject *held;   /* Whatever Python code has attached, or NULL. */
	Py_buffer dst, src; /* The obj of each is NULL unless it has been exported. */
	arguments_t arguments;
} Call;

typedef struct {
	PyObject_HEAD
	gocclEnvelope_t fields;
} Envelope;

typedef struct {
	PyObject_HEAD
	unsigned long owner; /* The thread that has taken it depth times. */
	Py_ssize_t depth, waiters;
	char is_handed_over;         /* It has been released to the waiters, and none of them has taken it yet. */
	PyThread_type_lock handover; /* The waiters block on it. It is unlocked only for a handover. */
} Lock;

/* The base of Handle. */
typedef struct {
	PyObject_HEAD
	gocclComm_t value;
	int rank, size;
	char recovers;
	Lock *lock; /* Collectives take it. */
} Comm;

/* The base of Work. */
typedef struct Request {
	PyObject_HEAD
	Comm *comm;
	gocclWork_t handle; /* It is NULL once the request has ended. */
	PyObject *calls, *held; /* They are dropped when it ends, and never before. */
	int kinds;
	char ended;
	char needs_collecting; /* Python code has something to do at the end, and must therefore be the one to end it. */
	struct Request *previous, *next; /* In the list of those that have not ended. */
} Request;

/* The base of the public Comm and Group. */
typedef struct {
	PyObject_HEAD
	Comm *handle;
	PyObject *recorded; /* A list of Calls while a Group records. Otherwise it is NULL or None. */
} Caller;

extern PyType_Spec call_spec, envelope_spec, lock_spec, comm_spec, request_spec, caller_spec;
extern PyTypeObject *call_type, *envelope_type, *lock_type, *comm_type, *request_type, *caller_type;

/* These are converters for PyArg_ParseTuple. A pointer is None, an address, an Envelope, or a buffer that never moves. */
int read_pointer(PyObject *, void *place);
int read_size(PyObject *, void *place);
int read_int(PyObject *, void *place);

Call *new_call(const function_t *function, PyObject *source);
Envelope *new_envelope(void);

/* These serve a Call on the stack too, which must not be used as a Python object. */
void init_call(Call *call, const function_t *function, PyObject *source);
void clear_call(Call *call);

/* Signal handlers run while acquire_lock waits. It returns -1 with an exception. */
int acquire_lock(Lock *lock);
void release_lock(Lock *lock);

/* Makes the calls as one group. With a place for a work, it only starts them. It returns -1 with an exception, or else the kinds. */
int issue(Comm *comm, Call *const *calls, Py_ssize_t count, gocclWork_t *work);

/* These are Comm's run and start. calls is a list or a tuple. */
PyObject *run_calls(Comm *comm, PyObject *calls);
PyObject *start_calls(Comm *comm, PyObject *calls, PyObject *held);
int issue_sequence(Comm *comm, PyObject *calls, gocclWork_t *work);

/* Calls package.prepare_thread, unless this thread has done so. It returns -1 with an exception. */
int prepare_thread(void);

/* Waits for a request without limit, and returns whether it has succeeded and ended. It returns -1 with an exception. */
int try_wait(Request *request);
PyObject *list_pending(PyObject *module, PyObject *);

/* Calls record with a new Group, and returns the list of its calls. */
PyObject *record_calls(Caller *caller, PyObject *record);

/* Has the caller fail its communicator because of the exception that is set, and returns NULL. */
PyObject *refuse(Caller *caller);

/* Takes a dict from struct formats, such as "f" or "Zd", to the types and sizes of their elements. It returns -1 with an exception. */
int set_formats(PyObject *formats);
PyObject *accelerate(PyObject *module, PyObject *args);

/* Frees an object of a type from this module, whose fields have been cleared. */
void free_object(PyObject *);

#endif
