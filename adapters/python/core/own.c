/* A series' own values: what this process has written through one object. The segment has only the totals. */
#include "core.h"

unsigned own_epoch;

void start_own_epoch(own_values *own) {
	own->epoch = own_epoch;
	own->value = 0;
	if (own->counts != NULL) {
		memset(own->counts, 0, (own->bound_count + 1) * sizeof(double));
	}
}

void release_own(own_values *own) {
	PyMem_Free(own->counts);
	Py_XDECREF(own->packed_bounds);
	*own = (own_values){0};
}

PyObject *keep_own_buckets(PyObject *self, PyObject *packed_bounds) {
	Py_ssize_t size = PyBytes_Size(packed_bounds);
	if (size < 0) {
		return NULL;
	}
	size_t bound_count = (size_t)size / sizeof(double);
	double *counts = PyMem_Calloc(bound_count + 1, sizeof(double));
	if (counts == NULL) {
		return PyErr_NoMemory();
	}
	own_values *own = &((series_object *)self)->own;
	release_own(own);
	own->counts = counts;
	own->bound_count = bound_count;
	own->bounds = (const double *)PyBytes_AsString(packed_bounds);
	own->packed_bounds = Py_NewRef(packed_bounds);
	Py_RETURN_NONE;
}

PyObject *note_own_update(PyObject *self, PyObject *args) {
	int operation = 0;
	double amount = 0;
	if (!PyArg_ParseTuple(args, "id", &operation, &amount)) {
		return NULL;
	}
	note_own(&((series_object *)self)->own, operation, amount);
	Py_RETURN_NONE;
}

PyObject *add_own(PyObject *self, PyObject *args) {
	int bucket = 0;
	double amount = 0;
	if (!PyArg_ParseTuple(args, "id", &bucket, &amount)) {
		return NULL;
	}
	own_values *own = &((series_object *)self)->own;
	if (bucket >= 0 && (own->counts == NULL || (size_t)bucket > own->bound_count)) {
		return PyErr_Format(PyExc_IndexError, "there is no bucket %d", bucket);
	}
	follow_own_epoch(own);
	double *number = bucket < 0 ? &own->value : &own->counts[bucket];
	*number += amount;
	return PyFloat_FromDouble(*number);
}

PyObject *forget_own_values(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
	own_epoch++;
	Py_RETURN_NONE;
}
