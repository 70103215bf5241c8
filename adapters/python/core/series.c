/* The type Series, which holds the library's handle. _values.py derives from it. */
#include "core.h"

PyObject *finish_update(series_object *self, int result, double amount) {
	if (result != SHMETRICS_OK) {
		return PyObject_CallMethod((PyObject *)self, "report", "id", result, amount);
	}
	Py_RETURN_NONE;
}

static void release(series_object *self) {
	if (self->is_bound) {
		shmetrics_release(&self->series);
	}
	self->is_bound = 0;
	self->fast_operations = 0;
}

static PyObject *bind(PyObject *object, PyObject *args) {
	series_object *self = (series_object *)object;
	unsigned long metric = 0;
	PyObject *value_tuple = NULL;
	int operations = 0;
	text_list values;
	if (!PyArg_ParseTuple(args, "kOi", &metric, &value_tuple, &operations) || !read_texts(value_tuple, &values)) {
		return NULL;
	}
	release(self);
	int result = shmetrics_bind(metric, values.items, values.count, &self->series);
	PyMem_Free(values.items);
	self->is_bound = 1;
	self->fast_operations = result == SHMETRICS_OK ? operations : 0;
	return PyBool_FromLong(result == SHMETRICS_OK);
}

static int update_with_exemplar(series_object *self, enum operation operation, double amount, text_list labels) {
	size_t count = labels.count / 2;
	if (operation == COUNT) {
		return shmetrics_counter_add_with_exemplar(&self->series, amount, labels.items, labels.items + count, count);
	}
	return shmetrics_observe_with_exemplar(&self->series, amount, labels.items, labels.items + count, count);
}

static PyObject *update(PyObject *object, PyObject *args) {
	series_object *self = (series_object *)object;
	int operation = 0;
	double amount = 0;
	PyObject *exemplar_tuple = NULL; /* names, and then as many values */
	text_list exemplar;
	if (!self->is_bound) {
		return PyErr_Format(PyExc_ValueError, "the series is not bound");
	}
	if (!PyArg_ParseTuple(args, "idO", &operation, &amount, &exemplar_tuple) || !read_texts(exemplar_tuple, &exemplar)) {
		return NULL;
	}
	int result = exemplar.count == 0 ? update_series(self, operation, amount)
									 : update_with_exemplar(self, operation, amount, exemplar);
	PyMem_Free(exemplar.items);
	return finish_update(self, result, amount);
}

static PyObject *add_observations(PyObject *object, PyObject *args) {
	series_object *self = (series_object *)object;
	unsigned int bucket = 0;
	unsigned int count = 0;
	double sum = 0;
	if (!PyArg_ParseTuple(args, "IId", &bucket, &count, &sum)) {
		return NULL;
	}
	return finish_update(self, shmetrics_add_observations(&self->series, bucket, count, sum), sum);
}

static void deallocate(PyObject *self) {
	PyTypeObject *type = Py_TYPE(self);
	release((series_object *)self);
	release_own(&((series_object *)self)->own);
	((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
	Py_DECREF(type);
}

static PyMethodDef methods[] = {
	{"bind", bind, METH_VARARGS, NULL},
	{"update", update, METH_VARARGS, NULL},
	{"add_observations", add_observations, METH_VARARGS, NULL},
	{"keep_own_buckets", keep_own_buckets, METH_O, NULL},
	{"note_own", note_own_update, METH_VARARGS, NULL},
	{"add_own", add_own, METH_VARARGS, NULL},
	{0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, (void *)deallocate}, {Py_tp_methods, methods}, {0}};

PyType_Spec series_spec = {
	.name = "shmetrics._core.Series",
	.basicsize = sizeof(series_object),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.slots = slots,
};
