/*
 * The type Cache, which finds a metric's child by its label values without
 * making a tuple of them. It is a hash table with linear probing.
 *
 * Keys are the values' str(), as in the client: 1, 1.0 and True are three children.
 */
#include "core.h"

enum { MOST_CACHED_LABELS = 32, FIRST_CAPACITY = 8 };

typedef struct {
	size_t hash;
	PyObject *child;       /* NULL in a free entry */
	series_object *series; /* NULL if labels() is not to create the series again */
	PyObject **values;
} entry;

typedef struct {
	PyObject ob_base;
	PyObject *names;
	Py_ssize_t label_count;
	entry *entries;
	size_t capacity; /* zero or a power of two, and at least twice the length */
	size_t length;
} cache_object;

static size_t hash_values(PyObject *const *values, Py_ssize_t count) {
	size_t hash = 0;
	for (Py_ssize_t i = 0; i < count; i++) {
		hash = hash * 1000003 + (size_t)PyObject_Hash(values[i]);
	}
	return hash;
}

static int same_string(PyObject *a, PyObject *b) { return a == b || PyUnicode_Compare(a, b) == 0; }

static int same_values(PyObject *const *a, PyObject *const *b, Py_ssize_t count) {
	for (Py_ssize_t i = 0; i < count; i++) {
		if (!same_string(a[i], b[i])) {
			return 0;
		}
	}
	return 1;
}

/* Returns the entry that has these values, or else the free one where they belong. It runs no Python code. */
static entry *probe(const cache_object *self, size_t hash, PyObject *const *values) {
	for (size_t i = hash;; i++) {
		entry *e = &self->entries[i & (self->capacity - 1)];
		if (e->child == NULL || (e->hash == hash && same_values(e->values, values, self->label_count))) {
			return e;
		}
	}
}

/* Returns a str of exactly that type, since hashing a subclass's could run Python code. */
static PyObject *string_of(PyObject *value) {
	if (PyUnicode_CheckExact(value)) {
		Py_INCREF(value);
		return value;
	}
	PyObject *string = PyObject_Str(value);
	if (string == NULL || PyUnicode_CheckExact(string)) {
		return string;
	}
	PyObject *exact = PyUnicode_FromObject(string);
	Py_DECREF(string);
	return exact;
}

static void release_strings(PyObject **strings, Py_ssize_t count) {
	for (Py_ssize_t i = 0; i < count; i++) {
		Py_DECREF(strings[i]);
	}
}

static int strings_of(PyObject *const *values, Py_ssize_t count, PyObject **strings) {
	for (Py_ssize_t i = 0; i < count; i++) {
		strings[i] = string_of(values[i]);
		if (strings[i] == NULL) {
			release_strings(strings, i);
			return 0;
		}
	}
	return 1;
}

static PyObject *keyword_value(PyObject *name, Py_ssize_t likely, PyObject *keywords, PyObject *const *args,
	Py_ssize_t count) {
	for (Py_ssize_t tried = 0; tried < count; tried++) {
		Py_ssize_t i = likely + tried < count ? likely + tried : likely + tried - count;
		if (same_string(name, PyTuple_GetItem(keywords, i))) {
			return args[i];
		}
	}
	return NULL;
}

/* Puts keyword arguments in the order of the label names. It returns zero unless they are those names. */
static int order_keywords(const cache_object *self, PyObject *keywords, PyObject *const *args, PyObject **ordered) {
	Py_ssize_t count = self->label_count;
	if (PyTuple_Size(keywords) != count) {
		return 0;
	}
	for (Py_ssize_t i = 0; i < count; i++) {
		ordered[i] = keyword_value(PyTuple_GetItem(self->names, i), i, keywords, args, count);
		if (ordered[i] == NULL) {
			return 0;
		}
	}
	return 1;
}

static PyObject *find_by_values(const cache_object *self, PyObject *const *values, Py_ssize_t count) {
	PyObject *strings[MOST_CACHED_LABELS];
	if (!strings_of(values, count, strings)) {
		return NULL;
	}
	/* A value's __str__ may have emptied the cache. */
	const entry *e = self->length == 0 ? NULL : probe(self, hash_values(strings, count), strings);
	PyObject *child = e == NULL ? NULL : e->child;
	if (child != NULL && e->series != NULL && e->series->is_bound) {
		shmetrics_revive(&e->series->series); /* another process may have removed it */
	}
	Py_XINCREF(child);
	release_strings(strings, count);
	return child;
}

PyObject *find_child(PyObject *cache, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
	const cache_object *self = (cache_object *)cache;
	if (self->length == 0) {
		return NULL;
	}
	if (keywords == NULL) {
		return count == self->label_count ? find_by_values(self, args, count) : NULL;
	}
	PyObject *ordered[MOST_CACHED_LABELS];
	if (count != 0 || !order_keywords(self, keywords, args, ordered)) {
		return NULL;
	}
	return find_by_values(self, ordered, self->label_count);
}

static int grow(cache_object *self) {
	entry *old = self->entries;
	size_t old_capacity = self->capacity;
	size_t capacity = old_capacity == 0 ? FIRST_CAPACITY : 2 * old_capacity;
	entry *entries = PyMem_Calloc(capacity, sizeof(entry));
	if (entries == NULL) {
		return 0;
	}
	self->entries = entries;
	self->capacity = capacity;
	for (size_t i = 0; i < old_capacity; i++) {
		if (old[i].child != NULL) {
			*probe(self, old[i].hash, old[i].values) = old[i];
		}
	}
	PyMem_Free(old);
	return 1;
}

/* This can run any Python code, so the entry must be out of the table. */
static void release_entry(entry e, Py_ssize_t label_count) {
	if (e.child != NULL) {
		release_strings(e.values, label_count);
		PyMem_Free(e.values);
		Py_XDECREF((PyObject *)e.series);
		Py_DECREF(e.child);
	}
}

/* Reads a tuple of label values. It returns zero, perhaps with an exception, if they cannot be cached. */
static int read_key(const cache_object *self, PyObject *tuple, PyObject **strings) {
	Py_ssize_t count = PyTuple_Size(tuple);
	PyObject *values[MOST_CACHED_LABELS];
	if (count != self->label_count || count > MOST_CACHED_LABELS) {
		return 0;
	}
	for (Py_ssize_t i = 0; i < count; i++) {
		values[i] = PyTuple_GetItem(tuple, i);
	}
	return strings_of(values, count, strings);
}

static PyObject *add(PyObject *object, PyObject *args) {
	cache_object *self = (cache_object *)object;
	PyObject *key = NULL;
	PyObject *child = NULL;
	PyObject *series = NULL;
	if (!PyArg_ParseTuple(args, "OO|O!", &key, &child, series_type, &series)) {
		return NULL;
	}
	PyObject **values = PyMem_Calloc((size_t)self->label_count, sizeof(PyObject *));
	if (values == NULL) {
		return PyErr_NoMemory();
	}
	if (!read_key(self, key, values)) {
		PyMem_Free(values);
		return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
	}
	entry added = {hash_values(values, self->label_count), Py_NewRef(child), (series_object *)Py_XNewRef(series), values};
	if (2 * (self->length + 1) > self->capacity && !grow(self)) {
		release_entry(added, self->label_count);
		return PyErr_NoMemory();
	}
	entry *place = probe(self, added.hash, values);
	entry replaced = *place;
	*place = added;
	self->length += replaced.child == NULL;
	release_entry(replaced, self->label_count);
	Py_RETURN_NONE;
}

/* Frees an entry's place, and puts back those after it, which probing would otherwise miss. */
static void vacate(cache_object *self, entry *place) {
	size_t mask = self->capacity - 1;
	place->child = NULL;
	self->length--;
	for (size_t i = (size_t)(place - self->entries) + 1; self->entries[i & mask].child != NULL; i++) {
		entry moved = self->entries[i & mask];
		self->entries[i & mask].child = NULL;
		*probe(self, moved.hash, moved.values) = moved;
	}
}

static PyObject *discard(PyObject *object, PyObject *key) {
	cache_object *self = (cache_object *)object;
	Py_ssize_t count = self->label_count;
	PyObject *values[MOST_CACHED_LABELS];
	if (!read_key(self, key, values)) {
		return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
	}
	entry *place = self->length == 0 ? NULL : probe(self, hash_values(values, count), values);
	if (place != NULL && place->child != NULL) {
		entry removed = *place;
		vacate(self, place);
		release_entry(removed, count);
	}
	release_strings(values, count);
	Py_RETURN_NONE;
}

static int release_all(PyObject *object) {
	cache_object *self = (cache_object *)object;
	entry *entries = self->entries;
	size_t capacity = self->capacity;
	self->entries = NULL;
	self->capacity = 0;
	self->length = 0;
	for (size_t i = 0; i < capacity; i++) {
		release_entry(entries[i], self->label_count);
	}
	PyMem_Free(entries);
	return 0;
}

static PyObject *clear(PyObject *self, PyObject *Py_UNUSED(args)) {
	release_all(self);
	Py_RETURN_NONE;
}

static int traverse(PyObject *object, visitproc visit, void *arg) {
	const cache_object *self = (cache_object *)object;
	Py_VISIT(Py_TYPE(object));
	for (size_t i = 0; i < self->capacity; i++) {
		if (self->entries[i].child != NULL) {
			Py_VISIT(self->entries[i].child);
			Py_VISIT(self->entries[i].series);
		}
	}
	return 0;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
	PyObject *names = NULL;
	if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &names)) {
		return NULL;
	}
	cache_object *self = (cache_object *)PyType_GenericAlloc(type, 0);
	if (self != NULL) {
		self->names = Py_NewRef(names);
		self->label_count = PyTuple_Size(names);
	}
	return (PyObject *)self;
}

static void deallocate(PyObject *self) {
	PyTypeObject *type = Py_TYPE(self);
	PyObject_GC_UnTrack(self);
	release_all(self);
	Py_XDECREF(((cache_object *)self)->names);
	PyObject_GC_Del(self);
	Py_DECREF(type);
}

static PyMethodDef methods[] = {
	{"add", add, METH_VARARGS, NULL},
	{"discard", discard, METH_O, NULL},
	{"clear", clear, METH_NOARGS, NULL},
	{0},
};

static PyType_Slot slots[] = {
	{Py_tp_new, (void *)create},
	{Py_tp_dealloc, (void *)deallocate},
	{Py_tp_traverse, (void *)traverse},
	{Py_tp_clear, (void *)release_all},
	{Py_tp_methods, methods},
	{0},
};

PyType_Spec cache_spec = {
	.name = "shmetrics._core.Cache",
	.basicsize = sizeof(cache_object),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
	.slots = slots,
};
