#include "api.h"

enum { DEFAULT_TIMEOUT = 30, MAX_TIMEOUT = 3600 }; /* seconds */

/* A helper may end at its start because another was just leaving, so a page tries several. */
enum { MAX_FAILED_STARTS = 3 };

/* The caller holds the lock. */
static error_code start_helper(struct worker *w, shmetrics_error *error)
{
	return follow_file(w) ? helper_ensure(&w->helper, &w->seg, error) : fail(error, "%s", w->failure.text);
}

int shmetrics_start_helper(shmetrics_registry registry, const char **socket_path, shmetrics_error *error)
{
	struct worker *w = worker_of(registry);
	enter();
	error_code err = start_helper(w, error);
	if (!err && socket_path)
		err = helper_address(&w->helper, &w->seg, socket_path, error);
	leave();
	return err ? SHMETRICS_FAILED : SHMETRICS_OK;
}

static error_code start_and_find_socket(struct worker *w, char socket_path[SOCKET_PATH_BYTES], shmetrics_error *error)
{
	enter();
	error_code err = start_helper(w, error);
	if (!err)
		find_socket(&w->seg, socket_path);
	leave();
	return err;
}

static error_code wait_for_page(struct worker *w, const shmetrics_page_request *request, text *page, shmetrics_error *error)
{
	if (request->format < SHMETRICS_TEXT || request->format > SHMETRICS_PROTOBUF)
		return fail(error, "format %d is unknown", request->format);
	double timeout = request->timeout > 0 ? MIN(request->timeout, MAX_TIMEOUT) : DEFAULT_TIMEOUT;
	int64_t deadline = steady_micros() + (int64_t)(timeout * SECOND);
	char socket_path[SOCKET_PATH_BYTES] = "its socket";
	for (int failed_starts = 0; steady_micros() < deadline; sleep_millis(2)) {
		if (start_and_find_socket(w, socket_path, error)) {
			failed_starts++;
			if (failed_starts == MAX_FAILED_STARTS)
				return ERR_OTHER;
			continue;
		}
		error_code err = fetch_page(socket_path, request, deadline, page, error);
		if (err != ERR_GONE)
			return err;
	}
	return fail(error, "the helper did not answer on %s within %g seconds", socket_path, timeout);
}

int shmetrics_page_with(shmetrics_registry registry, const shmetrics_page_request *request, shmetrics_text *page, shmetrics_error *error)
{
	KEEP_ERRNO;
	shmetrics_page_request r;
	copy_sized(&r, sizeof r, request, request->struct_size);
	*page = (text){0};
	return wait_for_page(worker_of(registry), &r, page, error) ? SHMETRICS_FAILED : SHMETRICS_OK;
}

int shmetrics_page(shmetrics_registry registry, shmetrics_text *page, shmetrics_error *error)
{
	return shmetrics_page_with(registry, &(shmetrics_page_request){.struct_size = sizeof(shmetrics_page_request)}, page, error);
}
