/*
 * The client's hot methods. Each does the common case, and gives any other to a
 * Python function, so that wrong arguments raise what the client raises.
 *
 * They are set on the client's classes, so a subclass's override and its super() work as before.
 */
#include "core.h"

/* In the order of the table "definitions". */
enum method { LABELS, COUNTER_INC, GAUGE_INC, GAUGE_DEC, GAUGE_SET, HISTOGRAM_OBSERVE, SUMMARY_OBSERVE, METHOD_COUNT };

/* Methods are kept by name, since each interpreter of a process has classes of its own. */
static struct {
	PyObject *attribute;      /* where an instance has its Series or Cache */
	PyObject *fallback;       /* the method for other cases */
	PyTypeObject *known_type; /* the first that the attribute had, which spares a search of its base classes */
} methods[METHOD_COUNT];

/* Pass it by pointer: copying it waits for the stores that have just filled it. */
typedef struct {
	PyObject *self;
	PyObject *const *args;
	Py_ssize_t count;
	PyObject *keywords;
} call;

static PyObject *keyword_dict(const call *c) {
	PyObject *dict = PyDict_New();
	Py_ssize_t count = c->keywords == NULL ? 0 : PyTuple_Size(c->keywords);
	for (Py_ssize_t i = 0; dict != NULL && i < count; i++) {
		if (PyDict_SetItem(dict, PyTuple_GetItem(c->keywords, i), c->args[c->count + i]) < 0) {
			Py_CLEAR(dict);
		}
	}
	return dict;
}

static PyObject *fall_back(enum method method, const call *c) {
	PyObject *args = PyTuple_New(c->count);
	if (args == NULL) {
		return NULL;
	}
	for (Py_ssize_t i = 0; i < c->count; i++) {
		PyTuple_SetItem(args, i, Py_NewRef(c->args[i]));
	}
	PyObject *keywords = keyword_dict(c);
	PyObject *fallback = keywords == NULL ? NULL : PyObject_GetAttr(c->self, methods[method].fallback);
	PyObject *result = fallback == NULL ? NULL : PyObject_Call(fallback, args, keywords);
	Py_XDECREF(fallback);
	Py_XDECREF(keywords);
	Py_DECREF(args);
	return result;
}

/* Reports whether a value has a type or one of its subclasses, and remembers the first. */
static int learn_type(enum method method, PyObject *value, PyTypeObject *type) {
	if (!PyObject_TypeCheck(value, type)) {
		return 0;
	}
	if (methods[method].known_type == NULL) {
		methods[method].known_type = (PyTypeObject *)Py_NewRef((PyObject *)Py_TYPE(value));
	}
	return 1;
}

/* Returns the instance's attribute if it has this type, or else NULL with no exception. */
static inline PyObject *attribute_of(PyObject *self, enum method method, PyTypeObject *type) {
	PyObject *value = PyObject_GetAttr(self, methods[method].attribute);
	if (value == NULL) {
		PyErr_Clear();
	} else if (Py_TYPE(value) != methods[method].known_type && !learn_type(method, value, type)) {
		Py_CLEAR(value);
	}
	return value;
}

/* Returns zero unless the arguments are one plain number, or none where that means 1. */
static inline int read_amount(const call *c, enum operation operation, double *amount) {
	if (c->keywords != NULL || c->count > 1) {
		return 0;
	}
	if (c->count == 0) {
		*amount = 1;
		return operation == COUNT || operation == ADD;
	}
	if (PyFloat_CheckExact(c->args[0])) {
		*amount = PyFloat_AsDouble(c->args[0]);
		return 1;
	}
	if (!PyLong_CheckExact(c->args[0])) {
		return 0;
	}
	int overflow = 0;
	*amount = (double)PyLong_AsLongLongAndOverflow(c->args[0], &overflow);
	return overflow == 0;
}

/* Each method has a copy, in which its own constants decide the branches. */
static inline __attribute__((always_inline)) PyObject *update(enum method method, enum operation operation, const call *c) {
	double amount = 0;
	if (!read_amount(c, operation, &amount) || (operation == COUNT && amount < 0)) {
		return fall_back(method, c);
	}
	series_object *series = (series_object *)attribute_of(c->self, method, series_type);
	if (series == NULL || (series->fast_operations & (int)operation) == 0) {
		Py_XDECREF((PyObject *)series);
		return fall_back(method, c);
	}
	if (method == GAUGE_DEC) {
		amount = -amount;
	}
	note_own(&series->own, operation, amount);
	PyObject *none = finish_update(series, update_series(series, operation, amount), amount);
	Py_DECREF((PyObject *)series);
	return none;
}

static PyObject *labels(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
	PyObject *cache = attribute_of(self, LABELS, cache_type);
	PyObject *child = cache == NULL ? NULL : find_child(cache, args, count, keywords);
	Py_XDECREF(cache);
	if (child != NULL || PyErr_Occurred()) {
		return child;
	}
	return fall_back(LABELS, &(call){self, args, count, keywords});
}

static PyObject *counter_inc(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
	return update(COUNTER_INC, COUNT, &(call){self, args, count, keywords});
}

static PyObject *gauge_inc(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
	return update(GAUGE_INC, ADD, &(call){self, args, count, keywords});
}

static PyObject *gauge_dec(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
	return update(GAUGE_DEC, ADD, &(call){self, args, count, keywords});
}

static PyObject *gauge_set(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
	return update(GAUGE_SET, SET, &(call){self, args, count, keywords});
}

static PyObject *histogram_observe(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
	return update(HISTOGRAM_OBSERVE, OBSERVE, &(call){self, args, count, keywords});
}

static PyObject *summary_observe(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
	return update(SUMMARY_OBSERVE, OBSERVE, &(call){self, args, count, keywords});
}

/* The signature is for inspect.signature. */
#define METHOD(name, function, signature) \
	{ name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS, name signature "\n--\n\n" }

static PyMethodDef definitions[METHOD_COUNT] = {
	METHOD("labels", labels, "($self, /, *labelvalues, **labelkwargs)"),
	METHOD("inc", counter_inc, "($self, /, amount=1, exemplar=None)"),
	METHOD("inc", gauge_inc, "($self, /, amount=1)"),
	METHOD("dec", gauge_dec, "($self, /, amount=1)"),
	METHOD("set", gauge_set, "($self, /, value)"),
	METHOD("observe", histogram_observe, "($self, /, amount, exemplar=None)"),
	METHOD("observe", summary_observe, "($self, /, amount)"),
};

static PyObject *make_method(PyObject *Py_UNUSED(module), PyObject *args) {
	unsigned int method = 0;
	PyTypeObject *owner = NULL;
	const char *attribute = NULL;
	const char *fallback = NULL;
	if (!PyArg_ParseTuple(args, "IO!ss", &method, &PyType_Type, &owner, &attribute, &fallback)) {
		return NULL;
	}
	if (method >= METHOD_COUNT) {
		return PyErr_Format(PyExc_ValueError, "there is no method %u", method);
	}
	methods[method].attribute = PyUnicode_InternFromString(attribute);
	methods[method].fallback = PyUnicode_InternFromString(fallback);
	return PyErr_Occurred() ? NULL : PyDescr_NewMethod(owner, &definitions[method]);
}

PyMethodDef method_functions[] = {
	{"make_method", make_method, METH_VARARGS, NULL},
	{"forget_own_values", forget_own_values, METH_NOARGS, NULL},
	{0},
};
