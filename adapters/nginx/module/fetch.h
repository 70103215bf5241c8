/* Fetching the page from the helper, which is a process of its own, through nginx's event loop. */
#ifndef NGX_SHMETRICS_FETCH_H
#define NGX_SHMETRICS_FETCH_H

#include "module.h"

#pragma GCC visibility push(hidden)

/* reply.c: the helper's HTTP. It sends a page in chunks, and an error as plain text. */

/* Returns the request that passes on what the scraper asks for. Its data is NULL if there is no memory. */
ngx_str_t ngx_shmetrics_helper_request(ngx_http_request_t *r);

struct head {
	bool has_page;
	ngx_str_t lines; /* after the status line, each with its CRLF */
};

/* Takes the reply's head from the buffer, or returns false if it is not all there yet. */
bool ngx_shmetrics_take_head(ngx_buf_t *buffer, struct head *head);
/* Takes the next header from the head, or returns false at its end. */
bool ngx_shmetrics_take_header(struct head *head, ngx_str_t *name, ngx_str_t *value);

/* Start from all zeros. */
struct chunks {
	enum { IN_SIZE, IN_DATA, AFTER_DATA, COMPLETE } place;
	size_t size; /* what is left of the chunk */
};

/* Leaves only the page's bytes in the buffer. It returns false if the chunks are malformed. */
bool ngx_shmetrics_unchunk(struct chunks *chunks, ngx_buf_t *buffer);

/* fetch.c */

/* The owner sets the first three fields, and zeroes the rest. */
struct fetch {
	ngx_http_request_t *request;
	ngx_str_t message;
	/* Is called when ngx_shmetrics_fetch_head or ngx_shmetrics_fetch_piece may have more than NGX_AGAIN. */
	void (*on_event)(struct fetch *fetch);

	ngx_buf_t *buffer;
	struct chunks chunks;
	shmetrics_error problem; /* after NGX_ERROR */

	ngx_connection_t *connection;
	ngx_event_t timer;
	size_t sent;
	ngx_msec_t began, connected_at, silent_since;
	bool has_failed_start;
};

/* Makes the request's end close the connection. */
ngx_int_t ngx_shmetrics_fetch_start(struct fetch *fetch);
/* Returns NGX_OK with the head of a page, which lies in the buffer, or NGX_AGAIN or NGX_ERROR. */
ngx_int_t ngx_shmetrics_fetch_head(struct fetch *fetch, struct head *head);
/* Returns NGX_OK with the page's next bytes in the buffer, NGX_DONE at its end, or NGX_AGAIN or NGX_ERROR. */
ngx_int_t ngx_shmetrics_fetch_piece(struct fetch *fetch);
/* Has on_event called once the worker has served its other connections. */
void ngx_shmetrics_fetch_yield(struct fetch *fetch);
void ngx_shmetrics_fetch_stop(struct fetch *fetch);

#pragma GCC visibility pop
#endif
