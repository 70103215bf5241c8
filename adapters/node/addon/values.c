/* Turning JavaScript's values into C's, and back. */

#include "addon.h"

void *resize(void *memory, size_t count, size_t size)
{
	void *resized = realloc(memory, count * size + 1);
	if (!resized)
		napi_fatal_error("shmetrics", NAPI_AUTO_LENGTH, "out of memory", NAPI_AUTO_LENGTH);
	return resized;
}

struct call begin_call(napi_env env, napi_callback_info info)
{
	struct call call = {.env = env};
	size_t count = MAX_ARGUMENTS;
	void *thread = NULL;
	napi_get_cb_info(env, info, &count, call.args, NULL, &thread);
	call.thread = thread;
	return call;
}

bool is_terminating(napi_env env)
{
	napi_value array = NULL;
	uint32_t length;
	napi_create_array(env, &array);
	return napi_get_array_length(env, array, &length) != napi_ok;
}

napi_value throw_error(napi_env env, const char *message)
{
	napi_throw_error(env, NULL, message);
	return NULL;
}

napi_value property(napi_env env, napi_value object, const char *name)
{
	napi_value value = NULL;
	napi_get_named_property(env, object, name, &value);
	return value;
}

napi_value new_number(napi_env env, double number)
{
	napi_value value = NULL;
	napi_create_double(env, number, &value);
	return value;
}

double number_of(napi_env env, napi_value value)
{
	double number = 0;
	napi_get_value_double(env, value, &number);
	return number;
}

const double *numbers_of(napi_env env, napi_value float64_array, size_t *count)
{
	void *numbers = NULL;
	*count = 0;
	napi_get_typedarray_info(env, float64_array, NULL, count, &numbers, NULL, NULL);
	return numbers;
}

shmetrics_metric metric_of(napi_env env, napi_value value)
{
	uint64_t handle = 0;
	bool is_exact;
	napi_get_value_bigint_uint64(env, value, &handle, &is_exact);
	return (shmetrics_metric)handle;
}

shmetrics_text text_of(napi_env env, napi_value value)
{
	size_t len = 0;
	napi_get_value_string_utf8(env, value, NULL, 0, &len);
	char *data = resize(NULL, len + 1, 1);
	data[0] = 0;
	if (napi_get_value_string_utf8(env, value, data, len + 1, &len) != napi_ok)
		len = 0;
	return (shmetrics_text){data, len};
}

struct texts texts_of(napi_env env, napi_value array)
{
	uint32_t count = 0;
	napi_get_array_length(env, array, &count);
	struct texts texts = {resize(NULL, count, sizeof *texts.items), count};
	for (uint32_t i = 0; i < count; i++) {
		napi_value element = NULL;
		napi_get_element(env, array, i, &element);
		texts.items[i] = text_of(env, element);
	}
	return texts;
}

void free_text(shmetrics_text text) { free((void *)text.data); }

void free_texts(struct texts texts)
{
	for (size_t i = 0; i < texts.count; i++)
		free_text(texts.items[i]);
	free(texts.items);
}
