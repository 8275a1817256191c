/* Caller, which is a communicator or a group as the program sees it. */
#include "native.h"

PyObject *refuse(Caller *caller) {
	PyObject *type, *value, *traceback;
	PyErr_Fetch(&type, &value, &traceback);
	PyErr_NormalizeException(&type, &value, &traceback);
	PyObject *outcome = PyObject_CallMethod((PyObject *)caller, "_refuse", "(O)", value);
	Py_XDECREF(outcome);
	PyErr_Restore(type, value, traceback);
	return NULL;
}

PyObject *record_calls(Caller *caller, PyObject *record) {
	PyObject *calls = PyList_New(0);
	Caller *group = calls ? (Caller *)PyType_GenericAlloc(package.group, 0) : NULL;
	PyObject *outcome = NULL;
	if (group) {
		group->handle = (Comm *)Py_XNewRef((PyObject *)caller->handle);
		group->recorded = Py_NewRef(calls);
		outcome = PyObject_CallFunctionObjArgs(record, group, NULL);
		Py_CLEAR(group->recorded);
		Py_DECREF(group);
	}
	if (!outcome) {
		Py_XDECREF(calls);
		/* Even an Error came from some other call, so this communicator knows nothing of it. */
		return refuse(caller);
	}
	Py_DECREF(outcome);
	return calls;
}

static int traverse_caller(Caller *caller, visitproc visit, void *arg) {
	Py_VISIT(Py_TYPE((PyObject *)caller));
	Py_VISIT(caller->handle);
	return 0;
}

static void free_caller(Caller *caller) {
	PyObject_GC_UnTrack(caller);
	Py_XDECREF((PyObject *)caller->handle);
	free_object((PyObject *)caller);
}

PyType_Spec caller_spec = {
	.name = "goccl._native.Caller",
	.basicsize = sizeof(Caller),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
	.slots = (PyType_Slot[]){
		{Py_tp_traverse, traverse_caller},
		{Py_tp_dealloc, free_caller},
		{Py_tp_methods, (PyMethodDef[]){{"_record", (PyCFunction)record_calls, METH_O}, {NULL}}},
		{Py_tp_members, (PyMemberDef[]){
			{"_handle", T_OBJECT_EX, offsetof(Caller, handle)},
			{"_recorded", T_OBJECT, offsetof(Caller, recorded), READONLY},
			{NULL},
		}},
		{0},
	},
};
