/* Comm, which makes and starts calls. */
#include "native.h"

/* A call in progress. A thread has more than one if a signal handler makes calls. */
typedef struct frame {
	Comm *comm;
	int kinds;
	struct frame *outer;
} frame_t;

/* One variable has all of a thread's state, since each costs a call of __tls_get_addr. */
typedef struct {
	frame_t *innermost;
	int is_prepared;
} thread_t;
static __thread thread_t self;

static int prepare(thread_t *thread) {
	if (!thread->is_prepared) {
		PyObject *result = PyObject_CallNoArgs(package.prepare_thread);
		thread->is_prepared = result != NULL;
		Py_XDECREF(result);
	}
	return thread->is_prepared ? 0 : -1;
}

int prepare_thread(void) { return prepare(&self); }

/* It runs without the GIL. */
static gocclResult_t invoke(gocclComm_t comm, Call *const *calls, Py_ssize_t count, gocclWork_t *work) {
	if (count == 1) {
		return calls[0]->function->invoke(&calls[0]->arguments, comm, work);
	}
	library.gocclGroupStart();
	for (Py_ssize_t i = 0; i < count; i++) {
		calls[i]->function->invoke(&calls[i]->arguments, comm, NULL); /* The end of the group reports any error again. */
	}
	return work ? library.gocclGroupEndAsync(work) : library.gocclGroupEnd();
}

int issue(Comm *comm, Call *const *calls, Py_ssize_t count, gocclWork_t *work) {
	thread_t *volatile thread = &self; /* Without volatile, gcc looks the address up again after each call. */
	frame_t frame = {comm, 0, thread->innermost};
	for (Py_ssize_t i = 0; i < count; i++) {
		frame.kinds |= calls[i]->function->kinds;
	}
	if (prepare(thread) < 0) {
		return -1;
	}
	/* A signal handler may fork during the call, and the child's communicator then gets a new lock. */
	Lock *lock = frame.kinds & COLLECTIVES ? (Lock *)Py_NewRef((PyObject *)comm->lock) : NULL;
	if (lock && acquire_lock(lock) < 0) {
		Py_DECREF(lock);
		return -1;
	}
	thread->innermost = &frame;
	PyThreadState *state = PyEval_SaveThread();
	gocclResult_t result = invoke(comm->value, calls, count, work);
	PyEval_RestoreThread(state);
	thread->innermost = frame.outer;
	if (lock) {
		release_lock(lock);
		Py_DECREF(lock);
	}
	if (result == gocclSuccess && PyList_Size(package.interruptions) == 0) {
		return frame.kinds;
	}
	PyObject *outcome = PyObject_CallMethod((PyObject *)comm, "_check", "i", result);
	Py_XDECREF(outcome);
	return outcome ? frame.kinds : -1;
}

int issue_sequence(Comm *comm, PyObject *calls, gocclWork_t *work) {
	int is_list = PyList_Check(calls);
	PyObject *(*item)(PyObject *, Py_ssize_t) = is_list ? PyList_GetItem : PyTuple_GetItem;
	Py_ssize_t count = is_list ? PyList_Size(calls) : PyTuple_Size(calls);
	if (count < 0) {
		return -1;
	}
	Call *only, **items = count > 1 ? PyMem_New(Call *, count) : &only;
	if (!items) {
		PyErr_NoMemory();
		return -1;
	}
	int has_only_calls = 1;
	for (Py_ssize_t i = 0; i < count; i++) {
		PyObject *call = item(calls, i);
		has_only_calls &= Py_TYPE(call) == call_type;
		items[i] = (Call *)call;
	}
	int kinds = -1;
	if (has_only_calls) {
		kinds = issue(comm, items, count, work);
	} else {
		PyErr_SetString(PyExc_TypeError, "goccl: a group holds something that is not a call");
	}
	if (items != &only) {
		PyMem_Free(items);
	}
	return kinds;
}

PyObject *run_calls(Comm *comm, PyObject *calls) { return issue_sequence(comm, calls, NULL) < 0 ? NULL : Py_NewRef(Py_None); }

static PyObject *start_method(Comm *comm, PyObject *const *args, Py_ssize_t count) {
	if (count != 2) {
		return PyErr_Format(PyExc_TypeError, "start takes 2 arguments, not %zd", count);
	}
	return start_calls(comm, args[0], args[1]);
}

/* Reports whether this thread is inside a collective or a send on the communicator. */
static PyObject *is_in_call(Comm *comm, PyObject *unused) {
	frame_t *frame = self.innermost;
	while (frame && (frame->comm != comm || frame->kinds == RECEIVES)) {
		frame = frame->outer;
	}
	return PyBool_FromLong(frame != NULL);
}

static void free_comm(Comm *comm) {
	Py_XDECREF((PyObject *)comm->lock);
	free_object((PyObject *)comm);
}

PyType_Spec comm_spec = {
	.name = "goccl._native.Comm",
	.basicsize = sizeof(Comm),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.slots = (PyType_Slot[]){
		{Py_tp_dealloc, free_comm},
		{Py_tp_methods, (PyMethodDef[]){
			{"run", (PyCFunction)run_calls, METH_O},
			{"start", (PyCFunction)start_method, METH_FASTCALL},
			{"is_in_call", (PyCFunction)is_in_call, METH_NOARGS},
			{NULL},
		}},
		{Py_tp_members, (PyMemberDef[]){
			{"value", T_ULONG, offsetof(Comm, value)},
			{"rank", T_INT, offsetof(Comm, rank)},
			{"size", T_INT, offsetof(Comm, size)},
			{"recovers", T_BOOL, offsetof(Comm, recovers)},
			{"_lock", T_OBJECT_EX, offsetof(Comm, lock)},
			{NULL},
		}},
		{0},
	},
};
