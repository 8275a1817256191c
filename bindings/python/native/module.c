/* The module: its types, and what the package tells it. */
#include "native.h"

#include <dlfcn.h>

library_t library;
package_t package;
PyTypeObject *call_type, *envelope_type, *lock_type, *comm_type, *request_type, *caller_type;

void free_object(PyObject *object) {
	PyTypeObject *type = Py_TYPE(object);
	if (PyType_IS_GC(type)) {
		PyObject_GC_Del(object);
	} else {
		PyObject_Free(object);
	}
	Py_DECREF(type);
}

static PyObject *bind(PyObject *module, PyObject *args) {
	void *loaded;
	PyObject *formats, *interruptions, *prepare;
	if (!PyArg_ParseTuple(args, "O&O!O!O", read_pointer, &loaded, &PyDict_Type, &formats, &PyList_Type, &interruptions, &prepare)) {
		return NULL;
	}
#define FIND(name) \
	library.name = dlsym(loaded, #name); \
	if (!library.name) { \
		return PyErr_Format(PyExc_ImportError, "goccl: the library has no %s: install the package again", #name); \
	}
	LIBRARY_FUNCTIONS(FIND)
	package.interruptions = Py_NewRef(interruptions);
	package.prepare_thread = Py_NewRef(prepare);
	return set_formats(formats) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *register_classes(PyObject *module, PyObject *args) {
	if (!PyArg_ParseTuple(args, "OO!O!", &package.error, &PyType_Type, &package.group, &PyType_Type, &package.work)) {
		return NULL;
	}
	Py_INCREF(args);
	return Py_NewRef(Py_None);
}

#define DESCRIBER(name) {#name, describe_##name, METH_VARARGS, NULL},

static PyMethodDef functions[] = {
	DATA_FUNCTIONS(DESCRIBER)
	{"bind", bind, METH_VARARGS, NULL},
	{"register", register_classes, METH_VARARGS, NULL},
	{"accelerate", accelerate, METH_VARARGS, NULL},
	{"pending", list_pending, METH_NOARGS, NULL},
	{NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "goccl._native", .m_size = -1, .m_methods = functions};

static int add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **place) {
	*place = (PyTypeObject *)PyType_FromSpec(spec);
	return *place && PyModule_AddType(module, *place) == 0;
}

__attribute__((visibility("default"))) PyObject *PyInit__native(void) {
	PyObject *module = PyModule_Create(&definition);
	int is_whole = module
		&& add_type(module, &call_spec, &call_type)
		&& add_type(module, &envelope_spec, &envelope_type)
		&& add_type(module, &lock_spec, &lock_type)
		&& add_type(module, &comm_spec, &comm_type)
		&& add_type(module, &request_spec, &request_type)
		&& add_type(module, &caller_spec, &caller_type)
		&& PyModule_AddIntMacro(module, COLLECTIVES) == 0
		&& PyModule_AddIntMacro(module, SENDS) == 0
		&& PyModule_AddIntMacro(module, RECEIVES) == 0;
	if (!is_whole) {
		Py_CLEAR(module);
	}
	return module;
}
