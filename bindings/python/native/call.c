/* Call and Envelope, and the conversion of arguments. */
#include "native.h"

#include <string.h>

int read_pointer(PyObject *object, void *place) {
	void *pointer = NULL;
	if (PyLong_Check(object)) {
		pointer = PyLong_AsVoidPtr(object);
		if (!pointer && PyErr_Occurred()) {
			return 0;
		}
	} else if (Py_TYPE(object) == envelope_type) {
		pointer = &((Envelope *)object)->fields;
	} else if (object != Py_None) {
		Py_buffer view;
		if (PyObject_GetBuffer(object, &view, PyBUF_SIMPLE) < 0) {
			return 0;
		}
		pointer = view.buf;
		PyBuffer_Release(&view);
	}
	memcpy(place, &pointer, sizeof pointer);
	return 1;
}

int read_size(PyObject *object, void *place) {
	size_t size = PyLong_AsSize_t(object);
	memcpy(place, &size, sizeof size);
	return size != (size_t)-1 || !PyErr_Occurred();
}

int read_int(PyObject *object, void *place) {
	long wide = PyLong_AsLong(object);
	int number = (int)wide;
	if (number != wide) {
		PyErr_Format(PyExc_OverflowError, "goccl: %ld does not fit an int", wide);
		return 0;
	}
	memcpy(place, &number, sizeof number);
	return number != -1 || !PyErr_Occurred();
}

void init_call(Call *call, const function_t *function, PyObject *source) {
	call->function = function;
	call->has_function = 0;
	call->source = Py_XNewRef(source);
	call->held = call->dst.obj = call->src.obj = NULL;
}

Call *new_call(const function_t *function, PyObject *source) {
	Call *call = PyObject_New(Call, call_type);
	if (call) {
		init_call(call, function, source);
	}
	return call;
}

void clear_call(Call *call) {
	if (call->dst.obj) {
		PyBuffer_Release(&call->dst);
	}
	if (call->src.obj) {
		PyBuffer_Release(&call->src);
	}
	Py_XDECREF(call->source);
	Py_XDECREF(call->held);
}

static void free_call(Call *call) {
	clear_call(call);
	free_object((PyObject *)call);
}

PyType_Spec call_spec = {
	.name = "goccl._native.Call",
	.basicsize = sizeof(Call),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){
		{Py_tp_dealloc, free_call},
		{Py_tp_members, (PyMemberDef[]){
			{"held", T_OBJECT, offsetof(Call, held)},
			{"has_function", T_BOOL, offsetof(Call, has_function)},
			{NULL},
		}},
		{0},
	},
};

Envelope *new_envelope(void) {
	Envelope *envelope = PyObject_New(Envelope, envelope_type);
	if (envelope) {
		envelope->fields = (gocclEnvelope_t){-1, -1};
	}
	return envelope;
}

static PyObject *construct_envelope(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
	static char *names[] = {"rank", "tag", NULL};
	Envelope *envelope = new_envelope();
	if (envelope && !PyArg_ParseTupleAndKeywords(args, kwargs, "|ii:Envelope", names, &envelope->fields.rank, &envelope->fields.tag)) {
		Py_CLEAR(envelope);
	}
	return (PyObject *)envelope;
}

static PyObject *reduce_envelope(Envelope *envelope, PyObject *unused) {
	return Py_BuildValue("O(ii)", envelope_type, envelope->fields.rank, envelope->fields.tag);
}

static PyObject *print_envelope(Envelope *envelope) {
	return PyUnicode_FromFormat("Envelope(rank=%d, tag=%d)", envelope->fields.rank, envelope->fields.tag);
}

PyType_Spec envelope_spec = {
	.name = "goccl.Envelope",
	.basicsize = sizeof(Envelope),
	.flags = Py_TPFLAGS_DEFAULT,
	.slots = (PyType_Slot[]){
		{Py_tp_doc, "The sender's `rank` and the `tag` of a received message. Both are -1 until the receive has ended."},
		{Py_tp_new, construct_envelope},
		{Py_tp_dealloc, free_object},
		{Py_tp_methods, (PyMethodDef[]){{"__reduce__", (PyCFunction)reduce_envelope, METH_NOARGS}, {NULL}}},
		{Py_tp_repr, print_envelope},
		{Py_tp_members, (PyMemberDef[]){
			{"rank", T_INT, offsetof(Envelope, fields.rank), READONLY},
			{"tag", T_INT, offsetof(Envelope, fields.tag), READONLY},
			{NULL},
		}},
		{0},
	},
};
