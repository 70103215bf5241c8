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

typedef struct {
	PyObject ob_base;
	int is_bound;
	int fast_operations; /* those that the client's methods may do without running Python */
	shmetrics_series series;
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
