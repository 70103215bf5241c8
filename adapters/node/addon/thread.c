/* A thread's attachment to the segment. */

#include <pthread.h>
#include <string.h>

#include "addon.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Attachments whose threads have ended. Closing one would keep its addresses, and a pool of threads would use them all up. */
static struct attachment *idle;
static const struct thread *leader;
static size_t threads_attached; /* ever */

static struct attachment *take_idle(const char *path)
{
	pthread_mutex_lock(&lock);
	threads_attached++;
	struct attachment **link = &idle;
	while (*link && strcmp((*link)->given_path, path) != 0)
		link = &(*link)->next_idle;
	struct attachment *found = *link;
	if (found)
		*link = found->next_idle;
	pthread_mutex_unlock(&lock);
	return found;
}

static struct attachment *attach(shmetrics_text path, shmetrics_text program, shmetrics_error *error)
{
	shmetrics_config config = {.struct_size = sizeof config, .options.path = path, .program = program, .keep_log = 1, .separate = 1};
	shmetrics_registry registry;
	if (shmetrics_open_with(&config, &registry, error) != SHMETRICS_OK)
		return NULL;
	shmetrics_usage usage = {.struct_size = sizeof usage};
	shmetrics_get_usage(registry, &usage);
	struct attachment *attachment = resize(NULL, 1, sizeof *attachment);
	char *given_path = memcpy(resize(NULL, path.len + 1, 1), path.data, path.len + 1);
	*attachment = (struct attachment){.registry = registry, .given_path = given_path, .path = usage.path};
	return attachment;
}

napi_value open_segment(napi_env env, napi_callback_info info)
{
	struct call call = begin_call(env, info);
	shmetrics_text path = text_of(env, call.args[0]);
	shmetrics_text program = text_of(env, call.args[1]);
	shmetrics_error error;
	struct attachment *attachment = take_idle(path.data);
	if (!attachment)
		attachment = attach(path, program, &error);
	free_text(path);
	free_text(program);
	if (!attachment)
		return throw_error(env, error.text);
	call.thread->attachment = attachment;
	napi_value absolute = NULL;
	napi_create_string_utf8(env, attachment->path, NAPI_AUTO_LENGTH, &absolute);
	return absolute;
}

void withdraw_at_end(struct attachment *attachment, shmetrics_metric gauge)
{
	for (size_t i = 0; i < attachment->gauge_count; i++) {
		if (attachment->gauges[i] == gauge)
			return;
	}
	attachment->gauges = resize(attachment->gauges, attachment->gauge_count + 1, sizeof gauge);
	attachment->gauges[attachment->gauge_count++] = gauge;
}

/* Node calls this for a terminated thread too. */
void end_thread(void *thread)
{
	struct thread *t = thread;
	for (uint32_t i = 0; i < t->slot_count; i++) {
		if (t->slots[i].is_bound)
			shmetrics_release(&t->slots[i].series);
	}
	struct attachment *attachment = t->attachment;
	while (attachment && attachment->gauge_count > 0)
		withdraw_shares(attachment->gauges[--attachment->gauge_count]);
	pthread_mutex_lock(&lock);
	if (leader == t)
		leader = NULL;
	if (attachment) {
		attachment->next_idle = idle;
		idle = attachment;
	}
	pthread_mutex_unlock(&lock);
	free(t->slots);
	free(t);
}

static napi_value new_boolean(napi_env env, bool truth)
{
	napi_value value = NULL;
	napi_get_boolean(env, truth, &value);
	return value;
}

napi_value leads_process(napi_env env, napi_callback_info info)
{
	const struct thread *thread = begin_call(env, info).thread;
	pthread_mutex_lock(&lock);
	if (!leader)
		leader = thread;
	bool leads = leader == thread;
	pthread_mutex_unlock(&lock);
	return new_boolean(env, leads);
}

napi_value has_had_threads(napi_env env, napi_callback_info info)
{
	(void)info;
	pthread_mutex_lock(&lock);
	bool has_had = threads_attached > 1;
	pthread_mutex_unlock(&lock);
	return new_boolean(env, has_had);
}

static shmetrics_registry registry_of(napi_env env, napi_callback_info info) { return begin_call(env, info).thread->attachment->registry; }

/* The library logs a failure itself. */
napi_value do_duties(napi_env env, napi_callback_info info)
{
	shmetrics_error error;
	shmetrics_keep_up(registry_of(env, info), &error);
	return NULL;
}

napi_value count_refusal(napi_env env, napi_callback_info info)
{
	shmetrics_count_error(registry_of(env, info));
	return NULL;
}

napi_value take_log(napi_env env, napi_callback_info info)
{
	shmetrics_error line;
	int level = SHMETRICS_LOG_INFO;
	while (level == SHMETRICS_LOG_INFO)
		level = shmetrics_take_log(registry_of(env, info), &line);
	napi_value text = NULL;
	if (level != 0)
		napi_create_string_utf8(env, line.text, NAPI_AUTO_LENGTH, &text);
	return text;
}
