/* Reaching the helper and reading its reply. Until the reply's head has come, a helper that dies or is silent is replaced. */

#include "fetch.h"

enum {
	BUFFER_BYTES = 64 << 10,
	/* These are in milliseconds. */
	TIMEOUT = 30000,
	TIMEOUT_WHEN_EXITING = 3000,
	SILENCE = 1000, /* without an answer, after which the library tests the helper */
	START_PAUSE = 5,
};

static ngx_msec_t since(ngx_msec_t then) { return ngx_current_msec - then; }
static ngx_msec_t timeout(void) { return ngx_exiting ? TIMEOUT_WHEN_EXITING : TIMEOUT; }

#define FAIL(fetch, ...) (*ngx_snprintf((u_char *)(fetch)->problem.text, sizeof (fetch)->problem.text - 1, __VA_ARGS__) = 0, NGX_ERROR)

static ngx_int_t wait_for(struct fetch *fetch, ngx_msec_t millis)
{
	/* ngx_add_timer would keep a timer that is set to about the same time. */
	if (fetch->timer.timer_set)
		ngx_del_timer(&fetch->timer);
	ngx_add_timer(&fetch->timer, millis);
	return NGX_AGAIN;
}

static void wake(struct fetch *fetch)
{
	ngx_connection_t *client = fetch->request->connection;
	ngx_http_set_log_request(client->log, fetch->request);
	fetch->on_event(fetch);
	ngx_http_run_posted_requests(client);
}

static void on_timer(ngx_event_t *timer) { wake((struct fetch *)((char *)timer - offsetof(struct fetch, timer))); }

static void on_socket(ngx_event_t *event)
{
	const ngx_connection_t *connection = event->data;
	wake(connection->data);
}

static void disconnect(struct fetch *fetch)
{
	if (fetch->connection)
		ngx_close_connection(fetch->connection);
	fetch->connection = NULL;
}

void ngx_shmetrics_fetch_stop(struct fetch *fetch)
{
	disconnect(fetch);
	if (fetch->timer.timer_set)
		ngx_del_timer(&fetch->timer);
}

static void on_request_end(void *fetch) { ngx_shmetrics_fetch_stop(fetch); }

ngx_int_t ngx_shmetrics_fetch_start(struct fetch *fetch)
{
	ngx_http_request_t *r = fetch->request;
	fetch->buffer = ngx_create_temp_buf(r->pool, BUFFER_BYTES);
	ngx_http_cleanup_t *cleanup = ngx_http_cleanup_add(r, 0);
	if (!fetch->buffer || !cleanup)
		return NGX_ERROR;
	cleanup->handler = on_request_end;
	cleanup->data = fetch;
	fetch->timer = (ngx_event_t){.data = r->connection, .handler = on_timer, .log = r->connection->log};
	fetch->began = ngx_current_msec;
	return NGX_OK;
}

static void empty(ngx_buf_t *buffer) { buffer->pos = buffer->last = buffer->start; }

/* A socket that refuses belongs to a helper that has just died, and is worth no line in the log. */
static ngx_int_t connect_to(struct fetch *fetch, const char *path)
{
	static ngx_log_t quiet;
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	ngx_cpystrn((u_char *)address.sun_path, (u_char *)path, sizeof address.sun_path);
	ngx_str_t name = {strlen(path), (u_char *)path};
	ngx_peer_connection_t peer = {.sockaddr = (struct sockaddr *)&address, .socklen = sizeof address, .name = &name, .get = ngx_event_get_peer, .log = &quiet};
	ngx_int_t result = ngx_event_connect_peer(&peer);
	if (result == NGX_DECLINED)
		return wait_for(fetch, START_PAUSE);
	if (result != NGX_OK && result != NGX_AGAIN)
		return FAIL(fetch, "cannot connect to the helper: the worker is out of worker_connections or open files");
	fetch->connection = peer.connection;
	fetch->connection->data = fetch;
	fetch->connection->read->handler = on_socket;
	fetch->connection->write->handler = on_socket;
	fetch->connected_at = ngx_current_msec;
	fetch->sent = 0;
	empty(fetch->buffer);
	return NGX_OK;
}

static ngx_int_t reach_helper(struct fetch *fetch)
{
	const char *path;
	int result = shmetrics_reach_helper(main_conf_of(fetch->request)->registry, since(fetch->began) >= SILENCE, &path, &fetch->problem);
	if (result == SHMETRICS_OK)
		return connect_to(fetch, path);
	if (result == SHMETRICS_FAILED && fetch->has_failed_start)
		return NGX_ERROR;
	/* One that was killed soon after its start is reported once, like one that cannot run. */
	fetch->has_failed_start |= result == SHMETRICS_FAILED;
	return wait_for(fetch, START_PAUSE);
}

/* Returns false if the helper has gone. */
static bool send_request(struct fetch *fetch)
{
	ngx_connection_t *c = fetch->connection;
	if (fetch->sent == fetch->message.len)
		return true;
	ssize_t len = c->send(c, fetch->message.data + fetch->sent, fetch->message.len - fetch->sent);
	fetch->sent += (size_t)ngx_max(len, 0);
	return len != NGX_ERROR && ngx_handle_write_event(c->write, 0) == NGX_OK;
}

/* Adds to the buffer. It returns NGX_OK, NGX_AGAIN, or NGX_DONE if there will be no more. */
static ngx_int_t receive(struct fetch *fetch)
{
	ngx_connection_t *c = fetch->connection;
	ngx_buf_t *buffer = fetch->buffer;
	ssize_t len = c->recv(c, buffer->last, (size_t)(buffer->end - buffer->last));
	if (len == NGX_AGAIN)
		return ngx_handle_read_event(c->read, 0) == NGX_OK ? NGX_AGAIN : NGX_DONE;
	buffer->last += ngx_max(len, 0);
	return len > 0 ? NGX_OK : NGX_DONE;
}

/* Returns NGX_DONE if the helper has gone without an answer. */
static ngx_int_t receive_head(struct fetch *fetch, struct head *head)
{
	ngx_int_t result = send_request(fetch) ? NGX_OK : NGX_DONE;
	while (result == NGX_OK) {
		result = receive(fetch);
		ngx_buf_t rest = *fetch->buffer;
		if (!ngx_shmetrics_take_head(&rest, head))
			continue;
		if (head->has_page) {
			fetch->buffer->pos = rest.pos;
			return NGX_OK;
		}
		if (result == NGX_DONE) {
			while (rest.last > rest.pos && rest.last[-1] == LF)
				rest.last--;
			return FAIL(fetch, "the helper has no page: %*s", (size_t)(rest.last - rest.pos), rest.pos);
		}
	}
	return result;
}

/* Each try is longer, since a helper that is reading a large segment is silent too. */
static bool try_is_over(const struct fetch *fetch)
{
	return since(fetch->connected_at) >= ngx_min(SILENCE + fetch->connected_at - fetch->began, TIMEOUT / 3);
}

ngx_int_t ngx_shmetrics_fetch_head(struct fetch *fetch, struct head *head)
{
	if (since(fetch->began) >= timeout())
		return FAIL(fetch, "the helper did not answer within %M seconds", timeout() / 1000);
	ngx_int_t result = fetch->connection ? NGX_OK : reach_helper(fetch);
	if (result != NGX_OK)
		return result;
	result = receive_head(fetch, head);
	if (result == NGX_OK || result == NGX_ERROR)
		return result;
	if (result == NGX_AGAIN && !try_is_over(fetch))
		return wait_for(fetch, SILENCE / 4);
	disconnect(fetch);
	return wait_for(fetch, START_PAUSE);
}

static ngx_int_t await_piece(struct fetch *fetch)
{
	if (fetch->silent_since == 0)
		fetch->silent_since = ngx_current_msec;
	if (since(fetch->silent_since) >= timeout())
		return FAIL(fetch, "the helper was silent for %M seconds in the middle of the page", timeout() / 1000);
	return wait_for(fetch, SILENCE);
}

ngx_int_t ngx_shmetrics_fetch_piece(struct fetch *fetch)
{
	ngx_buf_t *buffer = fetch->buffer;
	for (;;) {
		if (!ngx_shmetrics_unchunk(&fetch->chunks, buffer))
			return FAIL(fetch, "the helper sent a malformed chunk");
		if (buffer->pos < buffer->last)
			return NGX_OK;
		if (fetch->chunks.place == COMPLETE)
			return NGX_DONE;
		empty(buffer);
		ngx_int_t result = receive(fetch);
		if (result == NGX_AGAIN)
			return await_piece(fetch);
		if (result == NGX_DONE)
			return FAIL(fetch, "the helper broke off in the middle of the page");
		fetch->silent_since = 0;
	}
}

void ngx_shmetrics_fetch_yield(struct fetch *fetch)
{
	/* A posted event alone would not keep an exiting worker alive. */
	wait_for(fetch, SILENCE);
	ngx_post_event(fetch->connection->read, &ngx_posted_next_events);
}
