/* The module, and the conversions that its functions share. */
#include "core.h"

PyTypeObject *series_type;
PyTypeObject *cache_type;

int read_texts(PyObject *tuple, text_list *list) {
	Py_ssize_t count = PyTuple_Size(tuple);
	if (count < 0) {
		return 0;
	}
	shmetrics_text *items = PyMem_Calloc((size_t)count + 1, sizeof(shmetrics_text));
	if (items == NULL) {
		PyErr_NoMemory();
		return 0;
	}
	for (Py_ssize_t i = 0; i < count; i++) {
		char *data = NULL;
		Py_ssize_t length = 0;
		if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), &data, &length) < 0) {
			PyMem_Free(items);
			return 0;
		}
		items[i] = (shmetrics_text){data, (size_t)length};
	}
	*list = (text_list){items, (size_t)count};
	return 1;
}

PyObject *call_with_handle(int (*function)(uintptr_t), PyObject *args) {
	unsigned long handle = 0;
	if (!PyArg_ParseTuple(args, "k", &handle)) {
		return NULL;
	}
	function(handle);
	Py_RETURN_NONE;
}

PyObject *raise_error(const shmetrics_error *error) {
	return PyErr_Format(PyExc_OSError, "%s", error->text);
}

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
	PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
	if (type != NULL && PyModule_AddType(module, type) < 0) {
		Py_CLEAR(type);
	}
	return type;
}

static int fill_module(PyObject *module) {
	series_type = add_type(module, &series_spec);
	if (series_type == NULL) {
		return 0;
	}
	cache_type = add_type(module, &cache_spec);
	return cache_type != NULL && PyModule_AddFunctions(module, metric_functions) == 0 &&
		PyModule_AddFunctions(module, method_functions) == 0;
}

static PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "shmetrics._core",
	.m_size = -1,
	.m_methods = segment_functions,
};

PyMODINIT_FUNC PyInit__core(void) {
	PyObject *module = PyModule_Create(&definition);
	if (module != NULL && !fill_module(module)) {
		Py_CLEAR(module);
	}
	return module;
}
