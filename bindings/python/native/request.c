/* Request, which keeps the buffers of started calls alive until those have ended. */
#include "native.h"

/* The newest request that has not ended. The list holds no references: a request leaves it before it is freed. */
static Request *newest;

static void enlist(Request *request) {
	request->previous = newest;
	if (newest) {
		newest->next = request;
	}
	newest = request;
}

static void delist(Request *request) {
	if (request->previous) {
		request->previous->next = request->next;
	}
	if (request->next) {
		request->next->previous = request->previous;
	} else {
		newest = request->previous;
	}
}

/* The library must have ended the calls. */
static void end(Request *request) {
	if (request->ended) {
		return;
	}
	request->ended = 1;
	delist(request);
	library.gocclWorkDestroy(request->handle);
	request->handle = NULL;
	Py_CLEAR(request->calls);
	Py_CLEAR(request->held);
}

PyObject *list_pending(PyObject *module, PyObject *unused) {
	PyObject *list = PyList_New(0);
	for (Request *request = newest; list && request; request = request->previous) {
		/* Python may put off the freeing of an object that has no references. */
		if (Py_REFCNT((PyObject *)request) > 0 && PyList_Append(list, (PyObject *)request) < 0) {
			Py_CLEAR(list);
		}
	}
	if (list) {
		PyList_Reverse(list);
	}
	return list;
}

/* A function may refer to its own request, which the garbage collector would then never find. So such a request is watched at once. */
static int has_function(PyObject *calls) {
	for (Py_ssize_t i = 0; PyList_Check(calls) && i < PyList_Size(calls); i++) {
		if (((Call *)PyList_GetItem(calls, i))->has_function) {
			return 1;
		}
	}
	return 0;
}

/* Has the completer keep the request, and end it. It returns 0 with an exception. */
static int watch(Request *request) {
	PyObject *outcome = PyObject_CallMethod((PyObject *)request, "_watch", NULL);
	Py_XDECREF(outcome);
	return outcome != NULL;
}

PyObject *start_calls(Comm *comm, PyObject *calls, PyObject *held) {
	Request *request = (Request *)PyType_GenericAlloc(package.work, 0);
	if (!request) {
		return NULL;
	}
	request->comm = (Comm *)Py_NewRef((PyObject *)comm);
	request->kinds = issue_sequence(comm, calls, &request->handle);
	if (request->handle) {
		request->calls = Py_NewRef(calls);
		request->held = Py_NewRef(held);
		/* Only with recovery on can the live ranks differ from all ranks. */
		request->needs_collecting = comm->recovers;
		enlist(request);
	}
	if (request->kinds < 0) {
		Py_CLEAR(request);
	} else if (!request->needs_collecting && library.pythonWorkHasSucceeded(request->handle)) {
		end(request);
	} else if (has_function(calls) && !watch(request)) {
		Py_CLEAR(request);
	}
	return (PyObject *)request;
}

int try_wait(Request *request) {
	if (request->needs_collecting) {
		return 0;
	}
	if (request->ended) {
		return 1;
	}
	if (prepare_thread() < 0) {
		return -1;
	}
	gocclWork_t handle = request->handle;
	PyThreadState *state = PyEval_SaveThread();
	gocclResult_t result = library.pythonWorkWait(handle, -1, 0);
	PyEval_RestoreThread(state);
	/* Another thread may have added a callback meanwhile. */
	if (result != gocclSuccess || request->needs_collecting || PyList_Size(package.interruptions) > 0) {
		return 0;
	}
	end(request);
	return 1;
}

static PyObject *end_method(Request *request, PyObject *unused) {
	end(request);
	return Py_NewRef(Py_None);
}

/* If the program drops a request that has not ended, Work._abandon stores it until it has. */
static void finalize_request(Request *request) {
	if (!request->handle) {
		return;
	}
	PyObject *type, *value, *traceback;
	PyErr_Fetch(&type, &value, &traceback);
	PyObject *outcome = PyObject_CallMethod((PyObject *)request, "_abandon", NULL);
	if (!outcome) {
		/* That can fail at shutdown. The request then stays for good, and so does its communicator. */
		Py_INCREF((PyObject *)request);
	}
	Py_XDECREF(outcome);
	PyErr_Restore(type, value, traceback);
}

/* It leaves out calls and held, so that the garbage collector takes them for reachable. */
static int traverse_request(Request *request, visitproc visit, void *arg) {
	Py_VISIT(Py_TYPE((PyObject *)request));
	Py_VISIT(request->comm);
	return 0;
}

static void free_request(Request *request) {
	PyObject_GC_UnTrack(request);
	if (request->handle) {
		delist(request); /* The library may still use its buffers, so those are never freed. */
	}
	Py_XDECREF((PyObject *)request->comm);
	free_object((PyObject *)request);
}

PyType_Spec request_spec = {
	.name = "goccl._native.Request",
	.basicsize = sizeof(Request),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){
		{Py_tp_finalize, finalize_request},
		{Py_tp_traverse, traverse_request},
		{Py_tp_dealloc, free_request},
		{Py_tp_methods, (PyMethodDef[]){{"_end", (PyCFunction)end_method, METH_NOARGS}, {NULL}}},
		{Py_tp_members, (PyMemberDef[]){
			{"_comm", T_OBJECT_EX, offsetof(Request, comm), READONLY},
			{"_handle", T_ULONG, offsetof(Request, handle), READONLY},
			{"_held", T_OBJECT, offsetof(Request, held), READONLY},
			{"_kinds", T_INT, offsetof(Request, kinds), READONLY},
			{"_ended", T_BOOL, offsetof(Request, ended), READONLY},
			{"_needs_collecting", T_BOOL, offsetof(Request, needs_collecting)},
			{NULL},
		}},
		{0},
	},
};
