/* Functions on a whole segment. Python holds a registry as an integer. */
#include "core.h"

static shmetrics_text text_of(const char *string) { return (shmetrics_text){string, strlen(string)}; }

static PyObject *open_segment(PyObject *Py_UNUSED(module), PyObject *args) {
	const char *path = NULL;
	const char *owner = NULL;
	const char *program = NULL;
	unsigned long long run = 0;
	shmetrics_config config = {.struct_size = sizeof config, .keep_log = 1, .return_refusals = 1};
	if (!PyArg_ParseTuple(args, "yyyKi", &path, &owner, &program, &run, &config.clear_on_restart)) {
		return NULL;
	}
	config.options.path = text_of(path);
	config.owner = text_of(owner);
	config.program = text_of(program);
	config.run = run;

	shmetrics_registry registry = 0;
	shmetrics_error error;
	if (shmetrics_open_with(&config, &registry, &error) != SHMETRICS_OK) {
		return raise_error(&error);
	}
	shmetrics_usage usage = {.struct_size = sizeof usage, .path = path};
	shmetrics_get_usage(registry, &usage);
	return Py_BuildValue("ky", (unsigned long)registry, usage.path);
}

static PyObject *close_segment(PyObject *Py_UNUSED(module), PyObject *args) {
	return call_with_handle(shmetrics_close, args);
}

static PyObject *take_log(PyObject *Py_UNUSED(module), PyObject *args) {
	unsigned long registry = 0;
	if (!PyArg_ParseTuple(args, "k", &registry)) {
		return NULL;
	}
	shmetrics_error line;
	int level = shmetrics_take_log(registry, &line);
	if (level == 0) {
		Py_RETURN_NONE;
	}
	return Py_BuildValue("iy", level, line.text);
}

static PyObject *count_error(PyObject *Py_UNUSED(module), PyObject *args) {
	return call_with_handle(shmetrics_count_error, args);
}

static PyObject *refusal_name(PyObject *Py_UNUSED(module), PyObject *args) {
	int result = 0;
	if (!PyArg_ParseTuple(args, "i", &result)) {
		return NULL;
	}
	return Py_BuildValue("z", shmetrics_refusal_name(result));
}

static PyObject *page(PyObject *Py_UNUSED(module), PyObject *args) {
	unsigned long registry = 0;
	int openmetrics = 0;
	PyObject *name_tuple = NULL;
	text_list names;
	shmetrics_page_request request = {.struct_size = sizeof request};
	if (!PyArg_ParseTuple(args, "kppO", &registry, &openmetrics, &request.gzip, &name_tuple) ||
		!read_texts(name_tuple, &names)) {
		return NULL;
	}
	request.format = openmetrics ? SHMETRICS_OPENMETRICS : SHMETRICS_TEXT;
	request.names = names.items;
	request.name_count = names.count;

	shmetrics_text text;
	shmetrics_error error;
	PyThreadState *thread = PyEval_SaveThread();
	int result = shmetrics_page_with(registry, &request, &text, &error);
	PyEval_RestoreThread(thread);
	PyMem_Free(names.items);
	if (result != SHMETRICS_OK) {
		return raise_error(&error);
	}
	PyObject *bytes = PyBytes_FromStringAndSize(text.data, (Py_ssize_t)text.len);
	free((void *)text.data);
	return bytes;
}

PyMethodDef segment_functions[] = {
	{"open_segment", open_segment, METH_VARARGS, NULL},
	{"close_segment", close_segment, METH_VARARGS, NULL},
	{"take_log", take_log, METH_VARARGS, NULL},
	{"count_error", count_error, METH_VARARGS, NULL},
	{"refusal_name", refusal_name, METH_VARARGS, NULL},
	{"page", page, METH_VARARGS, NULL},
	{0},
};
