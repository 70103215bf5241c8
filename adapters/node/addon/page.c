/* Fetching the page in one of libuv's threads, which leaves the event loop free. */

#include "addon.h"

struct fetch {
	napi_async_work work;
	napi_deferred promise;
	shmetrics_registry registry;
	struct texts names;
	int format;
	int result;
	bool is_ascii;
	shmetrics_text page;
	shmetrics_error error;
};

static bool is_ascii(shmetrics_text text)
{
	enum { BLOCK = 64, TOP_BIT = 0x80 };
	unsigned char bits = 0;
	size_t at = 0;
	/* A compiler turns a loop of fixed length into vector instructions. */
	for (; at + BLOCK <= text.len; at += BLOCK) {
		for (size_t i = 0; i < BLOCK; i++)
			bits |= (unsigned char)text.data[at + i];
	}
	for (; at < text.len; at++)
		bits |= (unsigned char)text.data[at];
	return bits < TOP_BIT;
}

static void wait_for_page(napi_env env, void *data)
{
	(void)env;
	struct fetch *f = data;
	shmetrics_page_request request = {.struct_size = sizeof request, .format = f->format, .names = f->names.items, .name_count = f->names.count};
	f->result = shmetrics_page_with(f->registry, &request, &f->page, &f->error);
	f->is_ascii = is_ascii(f->page);
}

static void reject(napi_env env, napi_deferred promise, const char *cause)
{
	napi_value message = NULL;
	napi_value error = NULL;
	napi_create_string_utf8(env, cause, NAPI_AUTO_LENGTH, &message);
	napi_create_error(env, NULL, message, &error);
	napi_reject_deferred(env, promise, error);
}

static void settle(napi_env env, napi_status status, void *data)
{
	(void)status; /* a cancelled fetch still has its first result */
	struct fetch *f = data;
	napi_value page = NULL;
	/* V8 copies Latin-1 as it is, but decodes UTF-8. */
	if (f->result != SHMETRICS_OK)
		reject(env, f->promise, f->error.text);
	else if ((f->is_ascii ? napi_create_string_latin1 : napi_create_string_utf8)(env, f->page.data, f->page.len, &page) != napi_ok)
		reject(env, f->promise, "the page is longer than a string can be");
	else
		napi_resolve_deferred(env, f->promise, page);
	napi_delete_async_work(env, f->work);
	free_text(f->page);
	free_texts(f->names);
	free(f);
}

napi_value fetch_page(napi_env env, napi_callback_info info)
{
	struct call call = begin_call(env, info);
	bool open_metrics = false;
	napi_get_value_bool(env, call.args[1], &open_metrics);
	struct fetch *f = resize(NULL, 1, sizeof *f);
	*f = (struct fetch){
		.registry = call.thread->attachment->registry,
		.names = texts_of(env, call.args[0]),
		.format = open_metrics ? SHMETRICS_OPENMETRICS : SHMETRICS_TEXT,
		.result = SHMETRICS_FAILED,
		.error = {"the thread is ending"},
	};
	napi_value promise = NULL;
	napi_value name = NULL;
	napi_create_promise(env, &f->promise, &promise);
	napi_create_string_utf8(env, "shmetrics", NAPI_AUTO_LENGTH, &name);
	napi_create_async_work(env, NULL, name, wait_for_page, settle, f, &f->work);
	napi_queue_async_work(env, f->work);
	return promise;
}
