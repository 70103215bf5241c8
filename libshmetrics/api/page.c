#include "api.h"

enum { DEFAULT_TIMEOUT = 30, MAX_TIMEOUT = 3600 }; /* seconds */

/* A helper may end at its start because another was just leaving, so a page tries several. */
enum { MAX_FAILED_STARTS = 3 };

/* With address, it also gives a path to connect to. */
static error_code start_helper(struct store *st, const char **address, shmetrics_error *error)
{
	enter();
	error_code err = follow_file(st) ? helper_ensure(&st->helper, &st->seg, error) : fail(error, "%s", st->failure.text);
	if (!err && address)
		err = helper_address(&st->helper, address, error);
	leave();
	return err;
}

int shmetrics_start_helper(shmetrics_registry registry, const char **socket_path, shmetrics_error *error)
{
	return start_helper(store_of(registry), socket_path, error) ? SHMETRICS_FAILED : SHMETRICS_OK;
}

static error_code wait_for_page(struct store *st, const shmetrics_page_request *request, text *page, shmetrics_error *error)
{
	if (request->format < SHMETRICS_TEXT || request->format > SHMETRICS_PROTOBUF)
		return fail(error, "format %d is unknown", request->format);
	double timeout = request->timeout > 0 ? MIN(request->timeout, MAX_TIMEOUT) : DEFAULT_TIMEOUT;
	int64_t deadline = steady_micros() + (int64_t)(timeout * SECOND);
	for (int failed_starts = 0; steady_micros() < deadline; sleep_millis(2)) {
		if (start_helper(st, NULL, error)) {
			failed_starts++;
			if (failed_starts == MAX_FAILED_STARTS)
				return ERR_OTHER;
			continue;
		}
		error_code err = fetch_page(st->helper.socket_path, request, deadline, page, error);
		if (err != ERR_GONE)
			return err;
	}
	return fail(error, "the helper did not answer on %s within %g seconds", st->helper.socket_path, timeout);
}

int shmetrics_page_with(shmetrics_registry registry, const shmetrics_page_request *request, shmetrics_text *page, shmetrics_error *error)
{
	shmetrics_page_request r;
	copy_sized(&r, sizeof r, request, request->struct_size);
	*page = (text){0};
	return wait_for_page(store_of(registry), &r, page, error) ? SHMETRICS_FAILED : SHMETRICS_OK;
}

int shmetrics_page(shmetrics_registry registry, shmetrics_text *page, shmetrics_error *error)
{
	return shmetrics_page_with(registry, &(shmetrics_page_request){.struct_size = sizeof(shmetrics_page_request)}, page, error);
}
