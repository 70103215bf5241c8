/* shmetrics_page: passes the helper's page to the scraper, one buffer at a time. */

#include "fetch.h"

struct page {
	struct fetch fetch; /* first, so that the fetch's address is the page's */
	bool has_begun;     /* the header has been sent */
	bool is_sending;    /* the fetch's buffer is with nginx's filters */
};

static void finish(struct page *page, ngx_int_t result)
{
	ngx_http_request_t *r = page->fetch.request;
	ngx_shmetrics_fetch_stop(&page->fetch);
	if (r->connection->write->timer_set && !r->connection->write->delayed)
		ngx_del_timer(r->connection->write);
	r->write_event_handler = ngx_http_request_empty_handler;
	ngx_http_finalize_request(r, result);
}

/* The second line is no sample, and so fails a scrape even if the status is lost. The first is for scrapers that skip what they cannot read. */
static ngx_int_t send_failure(ngx_http_request_t *r, const shmetrics_error *problem)
{
	static const char start[] = "shmetrics_segment_up 0\nshmetrics has no page: ";
	u_char *text = ngx_pnalloc(r->pool, sizeof start + sizeof problem->text);
	if (!text)
		return NGX_HTTP_INTERNAL_SERVER_ERROR;
	u_char *end = ngx_cpymem(text, start, sizeof start - 1);
	for (const char *next = problem->text; *next; next++)
		*end++ = (u_char)*next < ' ' ? ' ' : (u_char)*next;
	*end++ = LF;
	ngx_str_t type = ngx_string("text/plain");
	ngx_http_complex_value_t body = {.value = {(size_t)(end - text), text}};
	return ngx_http_send_response(r, NGX_HTTP_INTERNAL_SERVER_ERROR, &type, &body);
}

/* Once the page has begun, this breaks the connection, so that a part does not pass for the whole. */
static void give_up(struct page *page)
{
	ngx_http_request_t *r = page->fetch.request;
	ngx_log_error(NGX_LOG_ERR, r->connection->log, 0, "shmetrics: %s", page->fetch.problem.text);
	finish(page, page->has_begun ? NGX_ERROR : send_failure(r, &page->fetch.problem));
}

static bool is(ngx_str_t name, const char *wanted) { return name.len == strlen(wanted) && ngx_strncasecmp(name.data, (u_char *)wanted, name.len) == 0; }

static ngx_int_t pass_header(ngx_http_request_t *r, ngx_str_t name, ngx_str_t value)
{
	bool is_type = is(name, "Content-Type");
	bool is_encoding = is(name, "Content-Encoding");
	if (!is_type && !is_encoding && !is(name, "Vary") && !is(name, "X-Content-Type-Options"))
		return NGX_OK;
	name.data = ngx_pstrdup(r->pool, &name);
	value.data = ngx_pstrdup(r->pool, &value);
	if (!name.data || !value.data)
		return NGX_ERROR;
	if (is_type) {
		const u_char *parameters = ngx_strlchr(value.data, value.data + value.len, ';');
		r->headers_out.content_type = value;
		r->headers_out.content_type_len = parameters ? (size_t)(parameters - value.data) : value.len;
		return NGX_OK;
	}
	ngx_table_elt_t *header = ngx_list_push(&r->headers_out.headers);
	if (!header)
		return NGX_ERROR;
	*header = (ngx_table_elt_t){.hash = 1, .key = name, .value = value};
	if (is_encoding)
		r->headers_out.content_encoding = header; /* which keeps nginx's gzip from compressing the page again */
	return NGX_OK;
}

static ngx_int_t send_header(ngx_http_request_t *r, struct head *head)
{
	for (ngx_str_t name, value; ngx_shmetrics_take_header(head, &name, &value);) {
		if (pass_header(r, name, value) != NGX_OK)
			return NGX_ERROR;
	}
	r->headers_out.status = NGX_HTTP_OK;
	r->headers_out.content_length_n = -1;
	return ngx_http_send_header(r);
}

/* Returns true if the body is to follow. */
static bool begin(struct page *page)
{
	ngx_http_request_t *r = page->fetch.request;
	struct head head;
	ngx_int_t result = ngx_shmetrics_fetch_head(&page->fetch, &head);
	if (result == NGX_ERROR)
		give_up(page);
	if (result != NGX_OK)
		return false;
	page->has_begun = true;
	result = send_header(r, &head);
	if (result == NGX_ERROR || result > NGX_OK || r->header_only) {
		finish(page, result);
		return false;
	}
	return true;
}

/* As for any response, send_timeout runs while the client takes nothing, unless limit_rate is the cause. */
static ngx_int_t await_client(ngx_http_request_t *r)
{
	const ngx_http_core_loc_conf_t *core = ngx_http_get_module_loc_conf(r, ngx_http_core_module);
	ngx_event_t *write = r->connection->write;
	if (!write->delayed)
		ngx_add_timer(write, core->send_timeout);
	return ngx_handle_write_event(write, core->send_lowat);
}

/* Sends more, or with NULL what the filters still hold. It returns true once the buffer is free again. */
static bool send_on(struct page *page, ngx_chain_t *more)
{
	ngx_http_request_t *r = page->fetch.request;
	ngx_event_t *write = r->connection->write;
	ngx_int_t result = ngx_http_output_filter(r, more);
	page->is_sending = page->fetch.buffer->pos < page->fetch.buffer->last || result == NGX_AGAIN;
	if (result == NGX_ERROR || (page->is_sending && await_client(r) != NGX_OK)) {
		finish(page, NGX_ERROR);
		return false;
	}
	if (!page->is_sending && write->timer_set && !write->delayed)
		ngx_del_timer(write);
	return !page->is_sending;
}

static void send_piece(struct page *page)
{
	struct fetch *fetch = &page->fetch;
	ngx_int_t result = ngx_shmetrics_fetch_piece(fetch);
	if (result == NGX_ERROR)
		give_up(page);
	if (result == NGX_DONE)
		finish(page, ngx_http_send_special(fetch->request, NGX_HTTP_LAST));
	if (result != NGX_OK)
		return;
	fetch->buffer->flush = 1;
	/* The helper may be as fast as the client, and the worker would then never wait. */
	if (send_on(page, &(ngx_chain_t){.buf = fetch->buffer}))
		ngx_shmetrics_fetch_yield(fetch);
}

static void on_helper_event(struct fetch *fetch)
{
	struct page *page = (struct page *)fetch;
	if (!page->is_sending && (page->has_begun || begin(page)))
		send_piece(page);
}

static void on_client_writable(ngx_http_request_t *r)
{
	struct page *page = ngx_http_get_module_ctx(r, ngx_http_shmetrics_module);
	if (r->connection->write->timedout) {
		ngx_log_error(NGX_LOG_INFO, r->connection->log, NGX_ETIMEDOUT, "client timed out");
		r->connection->timedout = 1;
		finish(page, NGX_HTTP_REQUEST_TIME_OUT);
	} else if (page->is_sending && send_on(page, NULL)) {
		send_piece(page);
	}
}

static ngx_int_t serve(ngx_http_request_t *r)
{
	if (!(r->method & (NGX_HTTP_GET | NGX_HTTP_HEAD)))
		return NGX_HTTP_NOT_ALLOWED;
	ngx_int_t result = ngx_http_discard_request_body(r);
	if (result != NGX_OK)
		return result;
	struct main_conf *conf = main_conf_of(r);
	if (!ngx_shmetrics_keep_up(conf))
		return send_failure(r, &conf->problem);
	ngx_shmetrics_sample_connections();

	struct page *page = ngx_pcalloc(r->pool, sizeof *page);
	if (!page)
		return NGX_HTTP_INTERNAL_SERVER_ERROR;
	page->fetch = (struct fetch){.request = r, .message = ngx_shmetrics_helper_request(r), .on_event = on_helper_event};
	if (!page->fetch.message.data || ngx_shmetrics_fetch_start(&page->fetch) != NGX_OK)
		return NGX_HTTP_INTERNAL_SERVER_ERROR;
	ngx_http_set_ctx(r, page, ngx_http_shmetrics_module);
	r->write_event_handler = on_client_writable;
	if (!r->discard_body)
		r->read_event_handler = ngx_http_test_reading; /* ends the request if the client goes */
	r->main->count++;
	on_helper_event(&page->fetch);
	return NGX_DONE;
}

char *ngx_shmetrics_page_directive(ngx_conf_t *cf, ngx_command_t *command, void *location)
{
	(void)command;
	(void)location;
	ngx_http_core_loc_conf_t *core = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
	if (core->handler)
		return core->handler == serve ? "is duplicate" : "is in a location that another directive already answers";
	core->handler = serve;
	conf_being_read(cf)->has_page = true;
	return NGX_CONF_OK;
}
