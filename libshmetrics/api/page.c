#include "api.h"

enum { DEFAULT_TIMEOUT = 30, MAX_TIMEOUT = 3600 }; /* seconds */

/* A helper may end at its start because another was just leaving, so a page tries several. */
enum { MAX_FAILED_STARTS = 3 };

/* The caller holds the lock. */
static error_code start_helper(struct worker *w, bool was_silent, struct helper_socket *socket, shmetrics_error *error)
{
	if (!follow_file(w))
		return fail(error, "%s", w->failure.text);
	return helper_ensure(&w->helper, &w->seg, was_silent, socket, error);
}

int shmetrics_reach_helper(shmetrics_registry registry, int was_silent, const char **socket_path, shmetrics_error *error)
{
	struct worker *w = worker_of(registry);
	struct helper_socket socket = {0};
	enter();
	error_code err = start_helper(w, was_silent != 0, &socket, error);
	if (!err && socket_path)
		err = socket_address(&w->helper.addresses, &socket, socket_path, error);
	leave();
	if (err)
		return SHMETRICS_FAILED;
	return socket.listens ? SHMETRICS_OK : SHMETRICS_MISSING;
}

int shmetrics_start_helper(shmetrics_registry registry, const char **socket_path, shmetrics_error *error)
{
	return shmetrics_reach_helper(registry, false, socket_path, error) == SHMETRICS_FAILED ? SHMETRICS_FAILED : SHMETRICS_OK;
}

static error_code lock_and_start_helper(struct worker *w, bool was_silent, struct helper_socket *socket, shmetrics_error *error)
{
	enter();
	error_code err = start_helper(w, was_silent, socket, error);
	leave();
	return err;
}

/* A silent helper may only be busy with a large page, so it is given up only once another has taken over. */
static bool is_still_the_helper(void *worker, const struct helper_socket *silent)
{
	struct helper_socket now = {0};
	return lock_and_start_helper(worker, true, &now, NULL) || !now.listens || same_file(&now.info, &silent->info);
}

static error_code wait_for_page(struct worker *w, const shmetrics_page_request *request, text *page, shmetrics_error *error)
{
	if (request->format < SHMETRICS_TEXT || request->format > SHMETRICS_PROTOBUF)
		return fail(error, "format %d is unknown", request->format);
	double timeout = request->timeout > 0 ? MIN(request->timeout, MAX_TIMEOUT) : DEFAULT_TIMEOUT;
	int64_t began = steady_micros();
	struct waiter waiter = {began + (int64_t)(timeout * SECOND), is_still_the_helper, w};
	struct helper_socket socket = {.path = "its socket"};
	for (int failed_starts = 0; steady_micros() < waiter.deadline; sleep_millis(2)) {
		if (lock_and_start_helper(w, steady_micros() - began >= SILENCE, &socket, error)) {
			failed_starts++;
			if (failed_starts == MAX_FAILED_STARTS)
				return ERR_OTHER;
			continue;
		}
		error_code err = socket.listens ? fetch_page(&socket, request, waiter, page, error) : ERR_GONE;
		if (err != ERR_GONE)
			return err;
	}
	return fail(error, "the helper did not answer on %s within %g seconds", socket.path, timeout);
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
