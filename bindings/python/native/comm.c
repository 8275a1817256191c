/* Comm, which makes and starts calls. */
#include "native.h"

/* A call in progress. A thread has more than one if a signal handler makes calls. */
typedef struct frame {
	Comm *comm;
	int kinds;
	struct frame *outer;
} frame_t;

static __thread frame_t *innermost;
static __thread int is_prepared;

/* Calls a function without arguments for its effect. It returns -1 with an exception. */
static int call_for_effect(PyObject *function) {
	PyObject *result = PyObject_CallNoArgs(function);
	Py_XDECREF(result);
	return result ? 0 : -1;
}

int prepare_thread(void) {
	if (!is_prepared) {
		is_prepared = call_for_effect(package.prepare_thread) == 0;
	}
	return is_prepared ? 0 : -1;
}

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

int issue(Comm *comm, PyObject *const *calls, Py_ssize_t count, gocclWork_t *work) {
	frame_t frame = {comm, 0, innermost};
	for (Py_ssize_t i = 0; i < count; i++) {
		if (Py_TYPE(calls[i]) != call_type) {
			PyErr_SetString(PyExc_TypeError, "goccl: a group holds something that is not a call");
			return -1;
		}
		frame.kinds |= ((Call *)calls[i])->function->kinds;
	}
	int takes_lock = frame.kinds & COLLECTIVES;
	if (prepare_thread() < 0 || (takes_lock && call_for_effect(comm->acquire) < 0)) {
		return -1;
	}
	innermost = &frame;
	PyThreadState *state = PyEval_SaveThread();
	gocclResult_t result = invoke(comm->value, (Call *const *)calls, count, work);
	PyEval_RestoreThread(state);
	innermost = frame.outer;
	if (takes_lock && call_for_effect(comm->release) < 0) {
		return -1;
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
	PyObject *only, **items = count > 1 ? PyMem_New(PyObject *, count) : &only;
	if (!items) {
		PyErr_NoMemory();
		return -1;
	}
	for (Py_ssize_t i = 0; i < count; i++) {
		items[i] = item(calls, i);
	}
	int kinds = issue(comm, items, count, work);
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
	frame_t *frame = innermost;
	while (frame && (frame->comm != comm || frame->kinds == RECEIVES)) {
		frame = frame->outer;
	}
	return PyBool_FromLong(frame != NULL);
}

static void free_comm(Comm *comm) {
	Py_XDECREF(comm->acquire);
	Py_XDECREF(comm->release);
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
			{"_acquire", T_OBJECT_EX, offsetof(Comm, acquire)},
			{"_release", T_OBJECT_EX, offsetof(Comm, release)},
			{NULL},
		}},
		{0},
	},
};
