/*
 * Lock, which is reentrant as threading.RLock is. The GIL guards its fields, so it takes no atomic operation unless threads contend.
 * A thread that releases it hands it to one that is waiting. Otherwise it would take it again before the other had got the GIL.
 */
#include "native.h"

/* Waits without the GIL. It returns 1 if the lock has been handed to this thread, and 0 if a signal has come first. */
static int await_handover(Lock *lock) {
	const int is_interruptible = 1;
	lock->waiters++;
	PyThreadState *state = PyEval_SaveThread();
	int has_lock = PyThread_acquire_lock_timed(lock->handover, -1, is_interruptible) == PY_LOCK_ACQUIRED;
	PyEval_RestoreThread(state);
	lock->waiters--;
	if (!has_lock && lock->is_handed_over && lock->waiters == 0) {
		/* The owner has released the lock since the signal, and no other thread is there to take it. */
		PyThread_acquire_lock(lock->handover, NOWAIT_LOCK);
		lock->is_handed_over = 0;
	}
	if (has_lock) {
		lock->is_handed_over = 0;
	}
	return has_lock;
}

int acquire_lock(Lock *lock) {
	unsigned long thread = PyThread_get_thread_ident();
	while (lock->depth > 0 ? lock->owner != thread : lock->is_handed_over) {
		if (!await_handover(lock) && PyErr_CheckSignals() < 0) {
			return -1;
		}
	}
	lock->owner = thread;
	lock->depth++;
	return 0;
}

void release_lock(Lock *lock) {
	lock->depth--;
	if (lock->depth == 0 && lock->waiters > 0) {
		lock->is_handed_over = 1;
		PyThread_release_lock(lock->handover);
	}
}

static PyObject *enter_lock(Lock *lock, PyObject *unused) { return acquire_lock(lock) < 0 ? NULL : Py_NewRef(Py_None); }

static PyObject *exit_lock(Lock *lock, PyObject *exception) {
	if (lock->depth == 0 || lock->owner != PyThread_get_thread_ident()) {
		PyErr_SetString(PyExc_RuntimeError, "goccl: this thread does not hold the communicator's lock");
		return NULL;
	}
	release_lock(lock);
	return Py_NewRef(Py_None);
}

static PyObject *construct_lock(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
	PyThread_type_lock handover = PyThread_allocate_lock();
	Lock *lock = handover ? (Lock *)PyType_GenericAlloc(type, 0) : NULL;
	if (!lock) {
		if (handover) {
			PyThread_free_lock(handover);
		}
		return PyErr_NoMemory();
	}
	PyThread_acquire_lock(handover, NOWAIT_LOCK);
	lock->handover = handover;
	return (PyObject *)lock;
}

static void free_lock(Lock *lock) {
	if (!lock->is_handed_over) {
		PyThread_release_lock(lock->handover);
	}
	PyThread_free_lock(lock->handover);
	free_object((PyObject *)lock);
}

PyType_Spec lock_spec = {
	.name = "goccl._native.Lock",
	.basicsize = sizeof(Lock),
	.flags = Py_TPFLAGS_DEFAULT,
	.slots = (PyType_Slot[]){
		{Py_tp_new, construct_lock},
		{Py_tp_dealloc, free_lock},
		{Py_tp_methods, (PyMethodDef[]){
			{"__enter__", (PyCFunction)enter_lock, METH_NOARGS},
			{"__exit__", (PyCFunction)exit_lock, METH_VARARGS},
			{NULL},
		}},
		{0},
	},
};
