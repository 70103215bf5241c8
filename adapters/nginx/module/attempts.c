/*
 * Counting upstream attempts and cache results.
 *
 * The log phase would miss some: subrequests skip it, and an internal redirect makes nginx forget
 * which upstream the earlier attempts went to. So each run of a content handler is noted as a visit.
 * A visit is a cleanup of the pool, which outlives redirects, and runs right after the main request's log phase.
 */

#include "module.h"

struct visit {
	ngx_http_request_t *request;
	bool is_on;    /* its location says so; if not, the main request decides */
	bool has_ended;
	const ngx_http_upstream_t *earlier; /* the request's upstream before the visit */
	const ngx_http_upstream_t *upstream; /* NULL if the handler used none */
	ngx_uint_t first, end; /* its part of the request's upstream_states */
};

static ngx_uint_t state_count(const ngx_http_request_t *r) { return r->upstream_states ? r->upstream_states->nelts : 0; }

static void end_visit(struct visit *visit)
{
	if (visit->has_ended)
		return;
	const ngx_http_request_t *r = visit->request;
	visit->has_ended = true;
	visit->upstream = r->upstream == visit->earlier ? NULL : r->upstream;
	visit->end = state_count(r);
}

/* Stands for an address that proxy_pass got from a variable, and so perhaps from the client. */
static const shmetrics_text from_variable = TEXT("(variable)");

/* An upstream block has a name, and an address in proxy_pass may also have a port. */
static shmetrics_text upstream_label(const ngx_http_upstream_srv_conf_t *upstream, u_char *room, size_t size)
{
	if (!upstream)
		return from_variable;
	if (upstream->no_port || upstream->port == 0)
		return text_of(upstream->host);
	const u_char *end = ngx_snprintf(room, size, "%V:%d", &upstream->host, (int)upstream->port);
	return (shmetrics_text){(char *)room, (size_t)(end - room)};
}

/* An attempt that did not get so far has -1 for a time. */
static void observe_time(struct metric *metric, const shmetrics_text *labels, ngx_msec_t millis)
{
	if (millis != (ngx_msec_t)-1)
		ngx_shmetrics_update(metric, labels, shmetrics_observe, seconds_of((ngx_msec_int_t)millis));
}

static void count_attempt(struct metric *metrics, const ngx_http_upstream_srv_conf_t *upstream, const ngx_http_upstream_state_t *state)
{
	u_char name[NGX_MAXHOSTNAMELEN + sizeof ":65535"];
	char digits[3];
	const shmetrics_text labels[] = {
		upstream_label(upstream, name, sizeof name),
		upstream ? text_of(*state->peer) : from_variable,
		state->status ? status_label(state->status, digits) : (shmetrics_text)TEXT("none"),
	};
	ngx_shmetrics_update(&metrics[UPSTREAM_REQUESTS], labels, shmetrics_counter_add, 1);
	observe_time(&metrics[UPSTREAM_CONNECT_DURATION], labels, state->connect_time);
	observe_time(&metrics[UPSTREAM_HEADER_DURATION], labels, state->header_time);
	if (!is_upgrade(state->status))
		observe_time(&metrics[UPSTREAM_RESPONSE_DURATION], labels, state->response_time);
}

static void count_cache_result(struct metric *metrics, const struct visit *visit)
{
#if (NGX_HTTP_CACHE)
	/* An update in the background follows a lookup that has been counted as STALE. */
	if (visit->upstream->cache_status == 0 || visit->request->background)
		return;
	const shmetrics_text labels[] = {server_label(visit->request), text_of(ngx_http_cache_status[visit->upstream->cache_status - 1])};
	ngx_shmetrics_update(&metrics[CACHE_RESULTS], labels, shmetrics_counter_add, 1);
#endif
}

static void count_visit(void *data)
{
	struct visit *visit = data;
	ngx_http_request_t *r = visit->request;
	end_visit(visit);
	if (!visit->upstream || !(visit->is_on || location_conf_of(r->main)->enable == 1))
		return;
	struct metric *metrics = main_conf_of(r)->builtin;
	count_cache_result(metrics, visit);
	for (ngx_uint_t i = visit->first; i < visit->end; i++) {
		const ngx_http_upstream_state_t *state = (ngx_http_upstream_state_t *)r->upstream_states->elts + i;
		if (state->peer) /* a state without one only separates two upstreams */
			count_attempt(metrics, visit->upstream->upstream, state);
	}
}

/* The newest cleanup comes first. */
static void end_last_visit(const ngx_http_request_t *r)
{
	for (const ngx_pool_cleanup_t *cleanup = r->pool->cleanup; cleanup; cleanup = cleanup->next) {
		struct visit *visit = cleanup->data;
		if (cleanup->handler == count_visit && visit->request == r) {
			end_visit(visit);
			return;
		}
	}
}

void ngx_shmetrics_watch_attempts(ngx_http_request_t *r)
{
	if (!r->content_handler)
		return; /* proxy_pass and its kin each set one */
	bool was_redirected = r->uri_changes <= NGX_HTTP_MAX_URI_CHANGES;
	if (was_redirected)
		end_last_visit(r);
	ngx_flag_t enable = location_conf_of(r)->enable;
	if (enable == 0)
		return;
	ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(r->pool, sizeof(struct visit));
	if (!cleanup) {
		main_conf_of(r)->dropped++;
		return;
	}
	*(struct visit *)cleanup->data = (struct visit){.request = r, .is_on = enable == 1, .earlier = r->upstream, .first = state_count(r)};
	cleanup->handler = count_visit;
}
