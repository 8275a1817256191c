/*
 * Fast paths for the public methods. Each takes the usual arguments: contiguous buffers of native numbers, an op of the
 * spec, and ranks and tags that are ints in range. For any others it calls its reference, the Python method that it has
 * replaced, before it has done anything.
 */
#include "native.h"

#include <string.h>

/* The arguments that a fast path knows. DST is also the one buffer of a broadcast, a send or a receive. */
enum { DST, SRC, PEER, OP, ROOT, TAG, DEST, SOURCE, SEND_TAG, RECV_TAG, ARGUMENTS };
static const char *const keywords[ARGUMENTS] = {
	[OP] = "op", [ROOT] = "root", [TAG] = "tag", [DEST] = "dest", [SOURCE] = "source", [SEND_TAG] = "send_tag", [RECV_TAG] = "recv_tag",
};
static PyObject *interned[ARGUMENTS];

/* The element of each format's letter. Its size is 0 if there is none. The second row is for a letter after Z, which means complex. */
static struct {
	int type, size;
} elements[2][256];

int set_formats(PyObject *formats) {
	PyObject *format, *element;
	for (Py_ssize_t position = 0; PyDict_Next(formats, &position, &format, &element);) {
		const unsigned char *text = (const unsigned char *)PyUnicode_AsUTF8AndSize(format, NULL);
		int is_complex = text && text[0] == 'Z';
		if (!text || !PyArg_ParseTuple(element, "ii", &elements[is_complex][text[is_complex]].type, &elements[is_complex][text[is_complex]].size)) {
			return -1;
		}
	}
	for (int i = OP; i < ARGUMENTS; i++) {
		interned[i] = PyUnicode_InternFromString(keywords[i]);
		if (!interned[i]) {
			return -1;
		}
	}
	return 0;
}

typedef struct {
	void *address;
	size_t count;
	int type;
} span_t;

/* This and the functions below return 0, with no exception, if the arguments are for the reference. */
static int export_span(PyObject *object, int writes, Py_buffer *view, span_t *span) {
	/* A memoryview gets a view of its own, so that the program may release it while the call is in progress. */
	PyObject *exporter = object && PyMemoryView_Check(object) ? PyMemoryView_FromObject(object) : Py_XNewRef(object);
	int is_exported = exporter && PyObject_GetBuffer(exporter, view, PyBUF_ND | PyBUF_FORMAT) == 0;
	Py_XDECREF(exporter);
	if (!is_exported) {
		view->obj = NULL;
		PyErr_Clear();
		return 0;
	}
	const unsigned char *format = (const unsigned char *)(view->format ? view->format : "B");
	int is_complex = format[0] == 'Z';
	unsigned char letter = format[is_complex];
	int size = elements[is_complex][letter].size;
	/* The size can differ from the letter's, as for a union of ctypes. */
	if (size == 0 || size != view->itemsize || format[is_complex + 1] || (writes && view->readonly)) {
		return 0;
	}
	*span = (span_t){view->buf, view->len / size, elements[is_complex][letter].type};
	return 1;
}

static int read_below(PyObject *object, long limit, int *place) {
	int overflows = 0;
	long number = object && PyLong_Check(object) ? PyLong_AsLongAndOverflow(object, &overflows) : -1;
	*place = (int)number;
	return number >= 0 && number < limit;
}

/* An argument that was left out is 0, as are the default tag and gocclSum. */
static int read_optional(PyObject *object, int *place) {
	*place = 0;
	return !object || read_below(object, INT_MAX, place);
}

static int read_source(PyObject *object, const Comm *comm, int *place) {
	*place = GOCCL_ANY_SOURCE;
	return object == Py_None || read_below(object, comm->size, place);
}

static int read_wanted_tag(PyObject *object, int *place) {
	*place = GOCCL_ANY_TAG;
	return object == Py_None || read_optional(object, place);
}

static int is_given(PyObject *object) { return object && object != Py_None; }

typedef struct method method_t;
struct method {
	int (*describe)(const method_t *, const Comm *, PyObject *const *given, Call *);
	const function_t *function;
	int collective;
	int fewest, most; /* How many positional arguments it takes. */
	int second;       /* What the second of them is. */
	unsigned keywords; /* Those that it takes, as bits. */
	int works_in_place; /* Without src, dst is the input too. */
	PyObject *reference;
};

static int describe_collective(const method_t *method, const Comm *comm, PyObject *const *given, Call *call) {
	const shape_t *shape = &shapes[method->collective];
	arguments_t *a = &call->arguments;
	if (shape->has_root && !read_below(given[ROOT], comm->size, &a->root)) {
		return 0;
	}
	int is_root = shape->has_root && a->root == comm->rank;
	blocks_t dst_blocks = shape->dst[is_root], src_blocks = shape->src[is_root];
	span_t dst = {0}, src = {0};
	if (dst_blocks != NONE || is_given(given[DST])) {
		if (!export_span(given[DST], 1, &call->dst, &dst)) {
			return 0;
		}
	}
	if (method->works_in_place && !is_given(given[SRC])) {
		src = dst;
	} else if (src_blocks != NONE || is_given(given[SRC])) {
		if (!export_span(given[SRC], 0, &call->src, &src)) {
			return 0;
		}
	}
	const size_t lengths[] = {[NONE] = 0, [ONE] = 1, [PER_RANK] = comm->size};
	a->count = src_blocks == ONE ? src.count : dst_blocks == ONE ? dst.count : src.count / comm->size;
	a->type = src_blocks == NONE ? dst.type : src.type;
	a->sendbuff = src.address;
	a->recvbuff = dst.address;
	int op = 0;
	if (shape->reduces && !(read_optional(given[OP], &op) && type_has_op(a->type, op))) {
		return 0;
	}
	a->op = op;
	return (src_blocks == NONE || src.count == a->count * lengths[src_blocks])
		&& (dst_blocks == NONE || (dst.count == a->count * lengths[dst_blocks] && dst.type == (int)a->type));
}

static int describe_send(const method_t *method, const Comm *comm, PyObject *const *given, Call *call) {
	arguments_t *a = &call->arguments;
	span_t span;
	if (!export_span(given[DST], 0, &call->src, &span)) {
		return 0;
	}
	a->sendbuff = span.address;
	a->count = span.count;
	a->type = span.type;
	return read_below(given[PEER], comm->size, &a->peer) && read_optional(given[TAG], &a->tag);
}

/* The call's source is the envelope, which the method returns. */
static int describe_recv(const method_t *method, const Comm *comm, PyObject *const *given, Call *call) {
	arguments_t *a = &call->arguments;
	span_t span;
	Envelope *envelope = new_envelope();
	call->source = (PyObject *)envelope;
	if (!envelope || !export_span(given[DST], 1, &call->dst, &span)) {
		PyErr_Clear();
		return 0;
	}
	a->from = &envelope->fields;
	a->recvbuff = span.address;
	a->count = span.count;
	a->type = span.type;
	return read_source(given[PEER], comm, &a->peer) && read_wanted_tag(given[TAG], &a->tag);
}

static int describe_send_recv(const method_t *method, const Comm *comm, PyObject *const *given, Call *call) {
	arguments_t *a = &call->arguments;
	span_t dst, src;
	if (!export_span(given[DST], 1, &call->dst, &dst)) {
		return 0;
	}
	src = dst;
	if (is_given(given[SRC]) && !export_span(given[SRC], 0, &call->src, &src)) {
		return 0;
	}
	a->sendbuff = src.address;
	a->sendcount = src.count;
	a->recvbuff = dst.address;
	a->recvcount = dst.count;
	a->type = src.type;
	return src.type == dst.type
		&& read_below(given[DEST], comm->size, &a->dest) && read_optional(given[SEND_TAG], &a->sendtag)
		&& read_source(given[SOURCE], comm, &a->source) && read_wanted_tag(given[RECV_TAG], &a->recvtag);
}

static int sort_arguments(const method_t *method, PyObject *const *args, Py_ssize_t count, PyObject *names, PyObject **given) {
	if (count < method->fewest || count > method->most) {
		return 0;
	}
	for (Py_ssize_t i = 0; i < count; i++) {
		given[i == 0 ? DST : method->second] = args[i];
	}
	for (Py_ssize_t i = names ? PyTuple_Size(names) : 0; i-- > 0;) {
		PyObject *name = PyTuple_GetItem(names, i);
		int which = OP;
		while (which < ARGUMENTS && interned[which] != name) {
			which++;
		}
		if (!(method->keywords >> which & 1)) {
			return 0;
		}
		given[which] = args[count + i];
	}
	return 1;
}

static PyObject *call_reference(PyObject *reference, PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
	PyObject *positional = PyTuple_New(count + 1), *named = PyDict_New(), *result = NULL;
	int is_ready = positional && named;
	for (Py_ssize_t i = 0; is_ready && i <= count; i++) {
		PyTuple_SetItem(positional, i, Py_NewRef(i == 0 ? self : args[i - 1]));
	}
	for (Py_ssize_t i = 0; is_ready && names && i < PyTuple_Size(names); i++) {
		is_ready = PyDict_SetItem(named, PyTuple_GetItem(names, i), args[count + i]) == 0;
	}
	if (is_ready) {
		result = PyObject_Call(reference, positional, named);
	}
	Py_XDECREF(positional);
	Py_XDECREF(named);
	return result;
}

/* The library has dealt with an Error, and an interrupted receive ends by itself. The other ranks must be told of any other exception. */
static PyObject *fail(Caller *caller, int kinds) { return kinds == RECEIVES || PyErr_ExceptionMatches(package.error) ? NULL : refuse(caller); }

/* Makes or records a call that has been described. */
static PyObject *use_call(Caller *caller, Call *call) {
	int status = caller->recorded ? PyList_Append(caller->recorded, (PyObject *)call) : issue(caller->handle, &call, 1, NULL);
	return status < 0 ? fail(caller, call->function->kinds) : Py_NewRef(call->source ? call->source : Py_None);
}

static PyObject *make_call(const method_t *method, Caller *caller, PyObject *const *args, Py_ssize_t count, PyObject *names) {
	PyObject *given[ARGUMENTS] = {NULL};
	int is_usable = caller->handle && (caller->recorded || Py_TYPE((PyObject *)caller) != package.group);
	/* Only a call that a group records outlasts this function. */
	Call blocking, *call = &blocking;
	int is_recorded = caller->recorded != NULL;
	if (is_recorded) {
		call = new_call(method->function, NULL);
	} else {
		init_call(call, method->function, NULL);
	}
	if (!call) {
		return refuse(caller);
	}
	int is_described = is_usable && sort_arguments(method, args, count, names, given) && method->describe(method, caller->handle, given, call);
	PyObject *result = is_described ? use_call(caller, call) : NULL;
	if (is_recorded) {
		Py_DECREF(call);
	} else {
		clear_call(call);
	}
	return is_described ? result : call_reference(method->reference, (PyObject *)caller, args, count, names);
}

#define BIT(argument) (1u << (argument))

#define COLLECTIVE(number) .describe = describe_collective, .collective = number
#define DST_AND_SRC .fewest = 2, .most = 2, .second = SRC
#define DST_AND_OPTIONAL_SRC .fewest = 1, .most = 2, .second = SRC, .works_in_place = 1
#define BUFFER_AND_PEER .fewest = 2, .most = 2, .second = PEER

/* Each row has a method's name, its C function, and the rest of its method_t. */
#define CALL_METHODS(X) \
	X(all_reduce, gocclAllReduce, COLLECTIVE(ALL_REDUCE), DST_AND_OPTIONAL_SRC, .keywords = BIT(OP)) \
	X(scan, gocclScan, COLLECTIVE(SCAN), DST_AND_OPTIONAL_SRC, .keywords = BIT(OP)) \
	X(exclusive_scan, gocclExclusiveScan, COLLECTIVE(EXCLUSIVE_SCAN), DST_AND_OPTIONAL_SRC, .keywords = BIT(OP)) \
	X(reduce, gocclReduce, COLLECTIVE(REDUCE), DST_AND_SRC, .keywords = BIT(OP) | BIT(ROOT)) \
	X(broadcast, gocclBroadcast, COLLECTIVE(BROADCAST), .fewest = 1, .most = 1, .works_in_place = 1, .keywords = BIT(ROOT)) \
	X(all_gather, gocclAllGather, COLLECTIVE(ALL_GATHER), DST_AND_SRC) \
	X(reduce_scatter, gocclReduceScatter, COLLECTIVE(REDUCE_SCATTER), DST_AND_SRC, .keywords = BIT(OP)) \
	X(all_to_all, gocclAlltoAll, COLLECTIVE(ALL_TO_ALL), DST_AND_SRC) \
	X(gather, gocclGather, COLLECTIVE(GATHER), DST_AND_SRC, .keywords = BIT(ROOT)) \
	X(scatter, gocclScatter, COLLECTIVE(SCATTER), DST_AND_SRC, .keywords = BIT(ROOT)) \
	X(barrier, gocclBarrier, COLLECTIVE(BARRIER)) \
	X(send, gocclSendTagged, .describe = describe_send, BUFFER_AND_PEER, .keywords = BIT(TAG)) \
	X(recv, gocclRecvTagged, .describe = describe_recv, BUFFER_AND_PEER, .keywords = BIT(TAG)) \
	X(send_recv, gocclSendRecv, .describe = describe_send_recv, DST_AND_OPTIONAL_SRC, \
		.keywords = BIT(DEST) | BIT(SOURCE) | BIT(SEND_TAG) | BIT(RECV_TAG))

#define DEFINE_METHOD(name, c_function, ...) \
	static method_t method_##name = {.function = &function_##c_function, __VA_ARGS__}; \
	static PyObject *fast_##name(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) { \
		return make_call(&method_##name, (Caller *)self, args, count, names); \
	}
CALL_METHODS(DEFINE_METHOD)

static PyObject *group_reference, *start_reference, *wait_reference;

static int kinds_in_list(PyObject *calls) {
	int kinds = 0;
	for (Py_ssize_t i = 0; i < PyList_Size(calls); i++) {
		PyObject *call = PyList_GetItem(calls, i);
		kinds |= Py_TYPE(call) == call_type ? ((Call *)call)->function->kinds : COLLECTIVES;
	}
	return kinds;
}

static PyObject *make_group(int starts, Caller *caller, PyObject *const *args, Py_ssize_t count, PyObject *names) {
	int has_keyword = names && PyTuple_Size(names) == 1 && PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, 0), "record") == 0;
	if (!caller->handle || !(names ? has_keyword && count == 0 : count == 1)) {
		return call_reference(starts ? start_reference : group_reference, (PyObject *)caller, args, count, names);
	}
	PyObject *calls = record_calls(caller, args[0]);
	if (!calls) {
		return NULL;
	}
	PyObject *result = starts ? start_calls(caller->handle, calls, Py_None) : run_calls(caller->handle, calls);
	if (!result) {
		/* An interrupted start may have left receives that nobody can cancel. */
		fail(caller, starts ? COLLECTIVES : kinds_in_list(calls));
	}
	Py_DECREF(calls);
	return result;
}

static PyObject *fast_group(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
	return make_group(0, (Caller *)self, args, count, names);
}

static PyObject *fast_start(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
	return make_group(1, (Caller *)self, args, count, names);
}

static PyObject *fast_wait(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
	int has_no_limit = !names && (count == 0 || (count == 1 && args[0] == Py_None));
	int has_succeeded = has_no_limit ? try_wait((Request *)self) : 0;
	if (has_succeeded < 0) {
		return NULL;
	}
	return has_succeeded ? Py_NewRef(Py_None) : call_reference(wait_reference, self, args, count, names);
}

#define ENTRY(name, reference) {{#name, (PyCFunction)fast_##name, METH_FASTCALL | METH_KEYWORDS}, &reference},
#define CALL_ENTRY(name, ...) ENTRY(name, method_##name.reference)

static struct {
	PyMethodDef definition;
	PyObject **reference;
} entries[] = {CALL_METHODS(CALL_ENTRY) ENTRY(group, group_reference) ENTRY(start, start_reference) ENTRY(wait, wait_reference)};

/* Returns the fast path of a name as a method of owner, which must derive from Caller, or for wait from Request. */
PyObject *accelerate(PyObject *module, PyObject *args) {
	PyTypeObject *owner;
	PyObject *reference;
	const char *name, *doc;
	if (!PyArg_ParseTuple(args, "O!Oss", &PyType_Type, &owner, &reference, &name, &doc)) {
		return NULL;
	}
	for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
		if (strcmp(entries[i].definition.ml_name, name) == 0) {
			Py_INCREF(args); /* It keeps the reference and the text of doc for good. */
			entries[i].definition.ml_doc = doc;
			*entries[i].reference = reference;
			return PyDescr_NewMethod(owner, &entries[i].definition);
		}
	}
	return PyErr_Format(PyExc_KeyError, "no fast path for %s", name);
}
