/* Functions on one metric. Python holds a metric as an integer. */
#include "core.h"

static PyObject *register_metric(PyObject *Py_UNUSED(module), PyObject *args) {
	unsigned long registry = 0;
	const char *name = NULL;
	PyObject *help = NULL;
	PyObject *bounds = NULL; /* packed doubles */
	PyObject *ranks = NULL;  /* likewise */
	long long age_buckets = 0;
	PyObject *label_tuple = NULL;
	text_list labels;
	shmetrics_metric_config config = {.struct_size = sizeof config};
	shmetrics_definition *definition = &config.definition;
	if (!PyArg_ParseTuple(args, "kiisSOSi(SdL)", &registry, &definition->type, &config.gauge_mode, &name, &help,
			&label_tuple, &bounds, &config.replace, &ranks, &config.max_age, &age_buckets) ||
		!read_texts(label_tuple, &labels)) {
		return NULL;
	}
	definition->name = (shmetrics_text){name, strlen(name)};
	definition->help = (shmetrics_text){PyBytes_AsString(help), (size_t)PyBytes_Size(help)};
	definition->labels = labels.items;
	definition->label_count = labels.count;
	definition->bounds = (const double *)PyBytes_AsString(bounds);
	definition->bound_count = (size_t)PyBytes_Size(bounds) / sizeof(double);
	config.quantiles = (const double *)PyBytes_AsString(ranks);
	config.quantile_count = (size_t)PyBytes_Size(ranks) / sizeof(double);
	config.age_buckets = age_buckets;
	if (definition->type == SHMETRICS_HISTOGRAM || config.quantile_count > 0) {
		config.le_spelling = SHMETRICS_LE_PYTHON;
	}

	shmetrics_metric metric = 0;
	shmetrics_error error;
	int result = shmetrics_register_with(registry, &config, &metric, &error);
	PyMem_Free(labels.items);
	if (result != SHMETRICS_OK) {
		return raise_error(&error);
	}
	return PyLong_FromUnsignedLongLong(metric);
}

static PyObject *call_on_series(int (*function)(shmetrics_metric, const shmetrics_text *, size_t), PyObject *args) {
	unsigned long metric = 0;
	PyObject *value_tuple = NULL;
	text_list values;
	if (!PyArg_ParseTuple(args, "kO", &metric, &value_tuple) || !read_texts(value_tuple, &values)) {
		return NULL;
	}
	function(metric, values.items, values.count);
	PyMem_Free(values.items);
	Py_RETURN_NONE;
}

static PyObject *delete_series(PyObject *Py_UNUSED(module), PyObject *args) {
	return call_on_series(shmetrics_delete, args);
}

static PyObject *withdraw(PyObject *Py_UNUSED(module), PyObject *args) {
	return call_on_series(shmetrics_withdraw, args);
}

static PyObject *delete_matching(PyObject *Py_UNUSED(module), PyObject *args) {
	unsigned long metric = 0;
	PyObject *label_tuple = NULL; /* names, and then as many values */
	text_list labels;
	if (!PyArg_ParseTuple(args, "kO", &metric, &label_tuple) || !read_texts(label_tuple, &labels)) {
		return NULL;
	}
	size_t count = labels.count / 2;
	shmetrics_delete_matching(metric, labels.items, labels.items + count, count, NULL);
	PyMem_Free(labels.items);
	Py_RETURN_NONE;
}

static PyObject *reset(PyObject *Py_UNUSED(module), PyObject *args) {
	return call_with_handle(shmetrics_reset, args);
}

static PyObject *list_series(PyObject *Py_UNUSED(module), PyObject *args) {
	unsigned long metric = 0;
	int only_added = 0;
	if (!PyArg_ParseTuple(args, "kp", &metric, &only_added)) {
		return NULL;
	}
	shmetrics_text values;
	size_t count = 0;
	if ((only_added ? shmetrics_list_added : shmetrics_list)(metric, &values, &count) != SHMETRICS_OK) {
		return Py_BuildValue("yi", "", 0);
	}
	PyObject *listed = PyBytes_FromStringAndSize(values.data, (Py_ssize_t)values.len);
	free((void *)values.data);
	return Py_BuildValue("Nn", listed, (Py_ssize_t)count);
}

enum { MOST_BUCKETS = 1025 };

static PyObject *read_series(PyObject *Py_UNUSED(module), PyObject *args) {
	unsigned long metric = 0;
	PyObject *value_tuple = NULL;
	unsigned int bucket = 0;
	text_list values;
	if (!PyArg_ParseTuple(args, "kOI", &metric, &value_tuple, &bucket) || !read_texts(value_tuple, &values)) {
		return NULL;
	}
	uint64_t buckets[MOST_BUCKETS] = {0};
	shmetrics_value value = {.struct_size = sizeof value, .buckets = buckets};
	int result = shmetrics_read(metric, values.items, values.count, &value);
	PyMem_Free(values.items);
	if (result != SHMETRICS_OK || bucket >= MOST_BUCKETS) {
		Py_RETURN_NONE;
	}
	return Py_BuildValue("ddd", value.value, value.own, (double)buckets[bucket]);
}

PyMethodDef metric_functions[] = {
	{"register", register_metric, METH_VARARGS, NULL},
	{"delete", delete_series, METH_VARARGS, NULL},
	{"withdraw", withdraw, METH_VARARGS, NULL},
	{"delete_matching", delete_matching, METH_VARARGS, NULL},
	{"reset", reset, METH_VARARGS, NULL},
	{"list_series", list_series, METH_VARARGS, NULL},
	{"read", read_series, METH_VARARGS, NULL},
	{0},
};
