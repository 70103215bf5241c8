/* What concerns a whole metric, or a series that need not be bound. */

#include <string.h>

#include "addon.h"

enum { END_OF_VALUE = 0xFF };

static double number_at(napi_env env, napi_value object, const char *name) { return number_of(env, property(env, object, name)); }

napi_value register_metric(napi_env env, napi_callback_info info)
{
	struct call call = begin_call(env, info);
	napi_value given = call.args[0];
	struct texts labels = texts_of(env, property(env, given, "labels"));
	shmetrics_metric_config config = {
		.struct_size = sizeof config,
		.definition = {
			.type = (int)number_at(env, given, "type"),
			.name = text_of(env, property(env, given, "name")),
			.help = text_of(env, property(env, given, "help")),
			.labels = labels.items,
			.label_count = labels.count,
			.ttl = number_at(env, given, "ttl"),
		},
		.gauge_mode = (int)number_at(env, given, "mode"),
		.le_spelling = SHMETRICS_LE_JAVASCRIPT,
		.replace = (int)number_at(env, given, "replace"),
		.max_age = number_at(env, given, "maxAge"),
		.age_buckets = (int64_t)number_at(env, given, "ageBuckets"),
	};
	config.definition.bounds = numbers_of(env, property(env, given, "bounds"), &config.definition.bound_count);
	config.quantiles = numbers_of(env, property(env, given, "quantiles"), &config.quantile_count);
	shmetrics_metric metric = 0;
	bool has_shares = false;
	napi_get_value_bool(env, property(env, given, "hasShares"), &has_shares);
	shmetrics_error error = {"the thread is ending"};
	int result = SHMETRICS_FAILED;
	if (!is_terminating(env))
		result = shmetrics_register_with(call.thread->attachment->registry, &config, &metric, &error);
	free_text(config.definition.name);
	free_text(config.definition.help);
	free_texts(labels);
	if (result != SHMETRICS_OK)
		return throw_error(env, error.text);
	if (has_shares)
		withdraw_at_end(call.thread->attachment, metric);
	napi_value handle = NULL;
	napi_create_bigint_uint64(env, metric, &handle);
	return handle;
}

typedef int series_action(shmetrics_metric metric, const shmetrics_text *values, size_t count);

static napi_value act_on_series(series_action *action, struct call call)
{
	struct texts values = texts_of(call.env, call.args[1]);
	if (!is_terminating(call.env))
		action(metric_of(call.env, call.args[0]), values.items, values.count);
	free_texts(values);
	return NULL;
}

napi_value delete_series(napi_env env, napi_callback_info info) { return act_on_series(shmetrics_delete, begin_call(env, info)); }
napi_value withdraw(napi_env env, napi_callback_info info) { return act_on_series(shmetrics_withdraw, begin_call(env, info)); }

napi_value delete_all(napi_env env, napi_callback_info info)
{
	shmetrics_reset(metric_of(env, begin_call(env, info).args[0]));
	return NULL;
}

/* Splits what shmetrics_list gives. The caller frees only the items, which point into the list. */
static struct texts split_list(shmetrics_text list)
{
	struct texts values = {0};
	for (size_t at = 0; at < list.len; at++)
		values.count += (unsigned char)list.data[at] == END_OF_VALUE;
	values.items = resize(NULL, values.count, sizeof *values.items);
	const char *start = list.data;
	for (size_t i = 0; i < values.count; i++) {
		const char *end = memchr(start, END_OF_VALUE, list.len - (size_t)(start - list.data));
		values.items[i] = (shmetrics_text){start, (size_t)(end - start)};
		start = end + 1;
	}
	return values;
}

void withdraw_shares(shmetrics_metric gauge)
{
	shmetrics_text list;
	size_t series_count;
	shmetrics_list(gauge, &list, &series_count);
	struct texts values = split_list(list);
	for (size_t i = 0; i < series_count; i++) {
		size_t label_count = values.count / series_count;
		shmetrics_withdraw(gauge, values.items + i * label_count, label_count);
	}
	free(values.items);
	free_text(list);
}

napi_value withdraw_all(napi_env env, napi_callback_info info)
{
	withdraw_shares(metric_of(env, begin_call(env, info).args[0]));
	return NULL;
}

napi_value list_series(napi_env env, napi_callback_info info)
{
	shmetrics_text list;
	size_t series_count;
	shmetrics_list(metric_of(env, begin_call(env, info).args[0]), &list, &series_count);
	struct texts values = split_list(list);
	napi_value array = NULL;
	napi_create_array_with_length(env, values.count, &array);
	for (size_t i = 0; i < values.count; i++) {
		napi_value value = NULL;
		napi_create_string_utf8(env, values.items[i].data, values.items[i].len, &value);
		napi_set_element(env, array, (uint32_t)i, value);
	}
	free(values.items);
	free_text(list);
	return array;
}

napi_value read_series(napi_env env, napi_callback_info info)
{
	struct call call = begin_call(env, info);
	struct texts values = texts_of(env, call.args[1]);
	shmetrics_value value = {.struct_size = sizeof value};
	int result = is_terminating(env) ? SHMETRICS_FAILED : shmetrics_read(metric_of(env, call.args[0]), values.items, values.count, &value);
	free_texts(values);
	if (result != SHMETRICS_OK)
		return NULL;
	napi_value reading = NULL;
	napi_create_object(env, &reading);
	napi_set_named_property(env, reading, "value", new_number(env, value.value));
	napi_set_named_property(env, reading, "own", new_number(env, value.own));
	return reading;
}
