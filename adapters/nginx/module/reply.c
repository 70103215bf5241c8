/* The HTTP that is spoken with the helper. */

#include "fetch.h"

#define TARGET "GET /metrics?"
#define OWN_HEADERS " HTTP/1.1" CRLF "Host: localhost" CRLF "Connection: close" CRLF

enum { MAX_CHUNK_BYTES = 1 << 30 };

static bool is_named(const ngx_table_elt_t *header, const char *name)
{
	return header->key.len == strlen(name) && ngx_strncasecmp(header->key.data, (u_char *)name, header->key.len) == 0;
}

/* A subrequest's body becomes part of another, so it must not be compressed. */
static bool is_passed_on(const ngx_http_request_t *r, const ngx_table_elt_t *header)
{
	return is_named(header, "Accept") || is_named(header, "X-Prometheus-Scrape-Timeout-Seconds") || (r == r->main && is_named(header, "Accept-Encoding"));
}

/* Returns the length of the scraper's headers. It also writes them, unless to is NULL. */
static size_t copy_headers(const ngx_http_request_t *r, u_char *to)
{
	size_t len = 0;
	for (const ngx_list_part_t *part = &r->headers_in.headers.part; part; part = part->next) {
		const ngx_table_elt_t *headers = part->elts;
		for (ngx_uint_t i = 0; i < part->nelts; i++) {
			if (!is_passed_on(r, &headers[i]))
				continue;
			if (to)
				ngx_sprintf(to + len, "%V: %V" CRLF, &headers[i].key, &headers[i].value);
			len += headers[i].key.len + strlen(": " CRLF) + headers[i].value.len;
		}
	}
	return len;
}

/* A rewrite can leave any byte in the query. */
static u_char *copy_query(u_char *to, ngx_str_t query)
{
	for (size_t i = 0; i < query.len; i++)
		to = ngx_sprintf(to, query.data[i] <= ' ' ? "%%%02Xd" : "%c", (int)query.data[i]);
	return to;
}

ngx_str_t ngx_shmetrics_helper_request(ngx_http_request_t *r)
{
	u_char *start = ngx_pnalloc(r->pool, sizeof(TARGET OWN_HEADERS CRLF) + strlen("%20") * r->args.len + copy_headers(r, NULL));
	if (!start)
		return (ngx_str_t)ngx_null_string;
	u_char *next = ngx_sprintf(start, TARGET);
	next = copy_query(next, r->args);
	next = ngx_sprintf(next, OWN_HEADERS);
	next += copy_headers(r, next);
	next = ngx_sprintf(next, CRLF);
	return (ngx_str_t){(size_t)(next - start), start};
}

static u_char *find(const u_char *start, const u_char *end, const char *part) { return memmem(start, (size_t)(end - start), part, strlen(part)); }

bool ngx_shmetrics_take_head(ngx_buf_t *buffer, struct head *head)
{
	u_char *end = find(buffer->pos, buffer->last, CRLF CRLF);
	if (!end)
		return false;
	end += strlen(CRLF);
	u_char *lines = find(buffer->pos, end, CRLF) + strlen(CRLF);
	head->has_page = find(buffer->pos, lines, "HTTP/1.1 200 ") == buffer->pos;
	head->lines = (ngx_str_t){(size_t)(end - lines), lines};
	buffer->pos = end + strlen(CRLF);
	return true;
}

bool ngx_shmetrics_take_header(struct head *head, ngx_str_t *name, ngx_str_t *value)
{
	u_char *start = head->lines.data;
	u_char *end = find(start, start + head->lines.len, CRLF);
	u_char *colon = end ? find(start, end, ": ") : NULL;
	if (!colon)
		return false;
	*name = (ngx_str_t){(size_t)(colon - start), start};
	*value = (ngx_str_t){(size_t)(end - colon) - strlen(": "), colon + strlen(": ")};
	head->lines.data = end + strlen(CRLF);
	head->lines.len -= (size_t)(head->lines.data - start);
	return true;
}

/* Reads one byte of what lies between two chunks' data. */
static bool read_framing(struct chunks *chunks, u_char byte)
{
	if (byte == CR)
		return true;
	if (chunks->place == AFTER_DATA) {
		chunks->place = IN_SIZE;
		return byte == LF;
	}
	if (byte == LF) {
		chunks->place = chunks->size == 0 ? COMPLETE : IN_DATA;
		return true;
	}
	ngx_int_t digit = ngx_hextoi(&byte, 1);
	chunks->size = chunks->size * 16 + (size_t)digit;
	return digit != NGX_ERROR && chunks->size <= MAX_CHUNK_BYTES;
}

/* nginx's own parser would do, but its parameters differ between versions. */
bool ngx_shmetrics_unchunk(struct chunks *chunks, ngx_buf_t *buffer)
{
	u_char *kept = buffer->pos;
	for (u_char *next = buffer->pos; next < buffer->last && chunks->place != COMPLETE;) {
		if (chunks->place != IN_DATA) {
			if (!read_framing(chunks, *next++))
				return false;
			continue;
		}
		size_t len = ngx_min(chunks->size, (size_t)(buffer->last - next));
		kept = ngx_movemem(kept, next, len);
		next += len;
		chunks->size -= len;
		if (chunks->size == 0)
			chunks->place = AFTER_DATA;
	}
	buffer->last = kept;
	return true;
}
