/* What the files of the extension shmetrics._core share. _core.pyi describes it to Python. */
#ifndef SHMETRICS_PYTHON_CORE_H
#define SHMETRICS_PYTHON_CORE_H

/* Use no "#" in a format: built with the headers of 3.13, it fails on earlier versions. */
#define Py_LIMITED_API 0x030A0000 /* the first with METH_FASTCALL */
#include <Python.h>

#include "shmetrics.h"

/* Since 3.12 the header's takes no reference, which the earlier versions that load us need. */
#undef Py_RETURN_NONE
#define Py_RETURN_NONE return Py_NewRef(Py_None)

/* The updates of a series. */
enum operation { COUNT = 1, ADD = 2, SET = 4, OBSERVE = 8 };

/* What this process has written through one Series, as the plain client would hold it. */
typedef struct {
	unsigned epoch;
	double value;   /* of a counter or a gauge, or the sum of observations */
	double *counts; /* for each bound and for +Inf; NULL unless the series takes observations */
	size_t bound_count;
	const double *bounds;
	PyObject *packed_bounds; /* which holds the bounds */
} own_values;

/* Own values of an earlier epoch read as zero. So a forked child can forget them all and touch none. */
extern unsigned own_epoch;
void start_own_epoch(own_values *own);
void release_own(own_values *own);
PyObject *keep_own_buckets(PyObject *self, PyObject *packed_bounds);
PyObject *note_own_update(PyObject *self, PyObject *args);
PyObject *add_own(PyObject *self, PyObject *args);
PyObject *forget_own_values(PyObject *module, PyObject *args);

static inline void follow_own_epoch(own_values *own) {
	if (__builtin_expect(own->epoch != own_epoch, 0)) {
		start_own_epoch(own);
	}
}

static inline void note_own(own_values *own, enum operation operation, double amount) {
	follow_own_epoch(own);
	own->value = operation == SET ? amount : own->value + amount;
	if (operation != OBSERVE || own->counts == NULL) {
		return;
	}
	size_t bucket = 0;
	for (size_t left = own->bound_count + 1; left > 1; left -= left / 2) {
		bucket += own->bounds[bucket + left / 2 - 1] < amount ? left / 2 : 0;
	}
	own->counts[bucket]++;
}

typedef struct {
	PyObject ob_base;
	int is_bound;
	int fast_operations; /* those that the client's methods may do without running Python */
	shmetrics_series series;
	own_values own;
} series_object;

extern PyTypeObject *series_type;
extern PyTypeObject *cache_type;
extern PyType_Spec series_spec;
extern PyType_Spec cache_spec;
extern PyMethodDef segment_functions[];
extern PyMethodDef metric_functions[];
extern PyMethodDef method_functions[];

/* A tuple of bytes as the library takes it. The tuple must outlive it. Pass items to PyMem_Free. */
typedef struct {
	shmetrics_text *items;
	size_t count;
} text_list;

/* Returns zero, with an exception set, if it fails. */
int read_texts(PyObject *tuple, text_list *list);

/* Calls a function of the library with the registry or metric in args, and returns None. */
PyObject *call_with_handle(int (*function)(uintptr_t), PyObject *args);

/* Raises OSError with the library's words, and returns NULL. */
PyObject *raise_error(const shmetrics_error *error);

/* Returns None. Any result but SHMETRICS_OK first goes to the series' method "report". */
PyObject *finish_update(series_object *self, int result, double amount);

static inline int update_series(series_object *self, enum operation operation, double amount) {
	switch (operation) {
	case COUNT:
		return shmetrics_counter_add(&self->series, amount);
	case ADD:
		return shmetrics_gauge_add(&self->series, amount);
	case SET:
		return shmetrics_gauge_set(&self->series, amount);
	default:
		return shmetrics_observe(&self->series, amount);
	}
}

/*
 * Returns the cached child for the arguments of labels(). NULL without an
 * exception means that there is none, or that the arguments are wrong.
 */
PyObject *find_child(PyObject *cache, PyObject *const *args, Py_ssize_t count, PyObject *keywords);

#endif
