/* Bound series and their updates. */

#include "addon.h"

enum { FIRST_SLOTS = 64 };

static uint32_t take_slot(struct thread *t)
{
	if (t->first_free == t->slot_count) {
		t->slot_count = t->slot_count == 0 ? FIRST_SLOTS : 2 * t->slot_count;
		t->slots = resize(t->slots, t->slot_count, sizeof *t->slots);
		for (uint32_t i = t->first_free; i < t->slot_count; i++)
			t->slots[i] = (struct slot){.next_free = i + 1};
	}
	uint32_t index = t->first_free;
	t->first_free = t->slots[index].next_free;
	t->slots[index].is_bound = true;
	return index;
}

/* Returns NULL unless the index is that of a bound slot. */
static inline struct slot *slot_at(const struct thread *t, double index)
{
	if (!(index >= 0 && index < t->slot_count))
		return NULL;
	struct slot *slot = &t->slots[(uint32_t)index];
	return slot->is_bound ? slot : NULL;
}

static struct slot *slot_of(struct call call) { return slot_at(call.thread, number_of(call.env, call.args[0])); }

/* A series that found no room is kept too: each update tries again. */
napi_value bind_series(napi_env env, napi_callback_info info)
{
	struct call call = begin_call(env, info);
	struct texts values = texts_of(env, call.args[1]);
	if (is_terminating(env)) {
		free_texts(values);
		return NULL;
	}
	uint32_t index = take_slot(call.thread);
	shmetrics_bind(metric_of(env, call.args[0]), values.items, values.count, &call.thread->slots[index].series);
	free_texts(values);
	napi_value result = NULL;
	napi_create_uint32(env, index, &result);
	return result;
}

napi_value release_series(napi_env env, napi_callback_info info)
{
	struct call call = begin_call(env, info);
	struct slot *slot = slot_of(call);
	if (slot) {
		shmetrics_release(&slot->series);
		*slot = (struct slot){.next_free = call.thread->first_free};
		call.thread->first_free = (uint32_t)(slot - call.thread->slots);
	}
	return NULL;
}

napi_value revive_series(napi_env env, napi_callback_info info)
{
	struct slot *slot = slot_of(begin_call(env, info));
	if (slot)
		shmetrics_revive(&slot->series);
	return NULL;
}

static inline napi_value update(int (*apply)(shmetrics_series *, double), napi_env env, napi_callback_info info)
{
	void *data = NULL;
	napi_get_cb_info(env, info, NULL, NULL, NULL, &data);
	const struct thread *thread = data;
	struct slot *slot = slot_at(thread, thread->operands[0]);
	if (slot)
		apply(&slot->series, thread->operands[1]);
	return NULL;
}

napi_value counter_add(napi_env env, napi_callback_info info) { return update(shmetrics_counter_add, env, info); }
napi_value gauge_set(napi_env env, napi_callback_info info) { return update(shmetrics_gauge_set, env, info); }
napi_value observe(napi_env env, napi_callback_info info) { return update(shmetrics_observe, env, info); }

napi_value add_observations(napi_env env, napi_callback_info info)
{
	struct call call = begin_call(env, info);
	struct slot *slot = slot_of(call);
	if (slot)
		shmetrics_add_observations(&slot->series, (size_t)number_of(env, call.args[1]), (uint32_t)number_of(env, call.args[2]), number_of(env, call.args[3]));
	return NULL;
}

napi_value take_back_counts(napi_env env, napi_callback_info info)
{
	struct call call = begin_call(env, info);
	struct slot *slot = slot_of(call);
	void *buckets = NULL;
	size_t bucket_count = 0;
	napi_get_typedarray_info(env, call.args[2], NULL, &bucket_count, &buckets, NULL, NULL);
	bool is_out = slot && shmetrics_take_back(&slot->series, number_of(env, call.args[1]), buckets, bucket_count) == SHMETRICS_OK;
	napi_value result = NULL;
	napi_get_boolean(env, is_out, &result);
	return result;
}

typedef int exemplar_update(shmetrics_series *series, double value, const shmetrics_text *names, const shmetrics_text *values, size_t count);

static napi_value update_with_exemplar(exemplar_update *apply, struct call call)
{
	struct slot *slot = slot_of(call);
	struct texts names = texts_of(call.env, call.args[2]);
	struct texts values = texts_of(call.env, call.args[3]);
	if (slot && names.count == values.count && !is_terminating(call.env))
		apply(&slot->series, number_of(call.env, call.args[1]), names.items, values.items, names.count);
	free_texts(names);
	free_texts(values);
	return NULL;
}

napi_value counter_add_with_exemplar(napi_env env, napi_callback_info info) { return update_with_exemplar(shmetrics_counter_add_with_exemplar, begin_call(env, info)); }
napi_value observe_with_exemplar(napi_env env, napi_callback_info info) { return update_with_exemplar(shmetrics_observe_with_exemplar, begin_call(env, info)); }
