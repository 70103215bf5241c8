#include "addon.h"

enum { OPERANDS = 2 };

/* Reading two numbers from memory is faster than asking V8 for two arguments. */
static napi_value new_operands(napi_env env, struct thread *thread)
{
	void *memory = NULL;
	napi_value buffer = NULL;
	napi_value array = NULL;
	napi_create_arraybuffer(env, OPERANDS * sizeof(double), &memory, &buffer);
	napi_create_typedarray(env, napi_float64_array, OPERANDS, buffer, 0, &array);
	napi_create_reference(env, array, 1, &thread->operands_ref);
	thread->operands = memory;
	return array;
}

/* Node calls this once in each thread. */
NAPI_MODULE_INIT()
{
	static const struct {
		const char *name;
		napi_callback function;
	} functions[] = {
		{"open", open_segment},
		{"keepUp", do_duties},
		{"takeLog", take_log},
		{"countError", count_refusal},
		{"leadsProcess", leads_process},
		{"hasHadThreads", has_had_threads},
		{"register", register_metric},
		{"delete", delete_series},
		{"deleteAll", delete_all},
		{"withdraw", withdraw},
		{"withdrawAll", withdraw_all},
		{"list", list_series},
		{"read", read_series},
		{"bind", bind_series},
		{"release", release_series},
		{"revive", revive_series},
		{"add", counter_add},
		{"set", gauge_set},
		{"observe", observe},
		{"addObservations", add_observations},
		{"takeBack", take_back_counts},
		{"addWithExemplar", counter_add_with_exemplar},
		{"observeWithExemplar", observe_with_exemplar},
		{"page", fetch_page},
	};
	struct thread *thread = resize(NULL, 1, sizeof *thread);
	*thread = (struct thread){0};
	napi_add_env_cleanup_hook(env, end_thread, thread);
	napi_set_named_property(env, exports, "operands", new_operands(env, thread));
	for (size_t i = 0; i < LENGTH(functions); i++) {
		napi_value function = NULL;
		napi_create_function(env, functions[i].name, NAPI_AUTO_LENGTH, functions[i].function, thread, &function);
		napi_set_named_property(env, exports, functions[i].name, function);
	}
	return exports;
}
