/* The Node-API binding of libshmetrics. src/lib/addon.js describes its functions. */
#ifndef SHMETRICS_ADDON_H
#define SHMETRICS_ADDON_H

#define NAPI_VERSION 8
#include <node_api.h>
#include <stdbool.h>
#include <stdlib.h>

#include "shmetrics.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum { MAX_ARGUMENTS = 4 };

/* One worker of the segment. A thread holds it alone, so that each thread has its own shares of gauges. */
struct attachment {
	struct attachment *next_idle;
	shmetrics_registry registry;
	char *given_path;
	const char *path; /* absolute */
	shmetrics_metric *gauges; /* those whose shares end with the thread */
	size_t gauge_count;
};

/* A place for one bound series. JavaScript names it by its index. */
struct slot {
	shmetrics_series series;
	uint32_t next_free;
	bool is_bound;
};

/* What one thread of JavaScript has. */
struct thread {
	const double *operands; /* the slot and the value of the next update */
	struct slot *slots;
	uint32_t slot_count;
	uint32_t first_free; /* slot_count if no slot is free */
	napi_ref operands_ref;
	struct attachment *attachment;
};

/* A call from JavaScript. */
struct call {
	napi_env env;
	struct thread *thread;
	napi_value args[MAX_ARGUMENTS];
};

struct texts {
	shmetrics_text *items;
	size_t count;
};

/* values.c. Without memory these end the process, as V8 does. */

void *resize(void *memory, size_t count, size_t size);
struct call begin_call(napi_env env, napi_callback_info info);
/* Once a thread is told to terminate, Node-API reads no arrays or properties, and they seem empty. Ask this after reading any. */
bool is_terminating(napi_env env);
napi_value throw_error(napi_env env, const char *message);
napi_value property(napi_env env, napi_value object, const char *name);
napi_value new_number(napi_env env, double number);
double number_of(napi_env env, napi_value value);
const double *numbers_of(napi_env env, napi_value float64_array, size_t *count);
shmetrics_metric metric_of(napi_env env, napi_value value);
/* The text ends with a NUL, which its length leaves out. */
shmetrics_text text_of(napi_env env, napi_value value);
struct texts texts_of(napi_env env, napi_value array);
void free_text(shmetrics_text text);
void free_texts(struct texts texts);

/* thread.c */

void end_thread(void *thread);
void withdraw_at_end(struct attachment *attachment, shmetrics_metric gauge);
napi_value open_segment(napi_env env, napi_callback_info info);
napi_value do_duties(napi_env env, napi_callback_info info);
napi_value take_log(napi_env env, napi_callback_info info);
napi_value count_refusal(napi_env env, napi_callback_info info);
napi_value leads_process(napi_env env, napi_callback_info info);
napi_value has_had_threads(napi_env env, napi_callback_info info);

/* metric.c */

void withdraw_shares(shmetrics_metric gauge);
napi_value register_metric(napi_env env, napi_callback_info info);
napi_value delete_series(napi_env env, napi_callback_info info);
napi_value delete_all(napi_env env, napi_callback_info info);
napi_value withdraw(napi_env env, napi_callback_info info);
napi_value withdraw_all(napi_env env, napi_callback_info info);
napi_value list_series(napi_env env, napi_callback_info info);
napi_value read_series(napi_env env, napi_callback_info info);

/* series.c */

napi_value bind_series(napi_env env, napi_callback_info info);
napi_value release_series(napi_env env, napi_callback_info info);
napi_value revive_series(napi_env env, napi_callback_info info);
napi_value counter_add(napi_env env, napi_callback_info info);
napi_value gauge_set(napi_env env, napi_callback_info info);
napi_value observe(napi_env env, napi_callback_info info);
napi_value add_observations(napi_env env, napi_callback_info info);
napi_value take_back_counts(napi_env env, napi_callback_info info);
napi_value counter_add_with_exemplar(napi_env env, napi_callback_info info);
napi_value observe_with_exemplar(napi_env env, napi_callback_info info);

/* page.c */

napi_value fetch_page(napi_env env, napi_callback_info info);

#endif
