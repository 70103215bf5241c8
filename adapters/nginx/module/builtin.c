/* The definitions of the metrics that "shmetrics on" gives. */

#include "module.h"

/* They are the Lua module's, since of two histograms with one name and other buckets, a segment shows only one. */
const double ngx_shmetrics_default_buckets[] = {0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 10};

/* A metric takes the first few labels of a list, so that one list of values serves several metrics. */
static const shmetrics_text of_request[] = {TEXT("server"), TEXT("status")};
static const shmetrics_text of_lookup[] = {TEXT("server"), TEXT("result")};
static const shmetrics_text of_attempt[] = {TEXT("upstream"), TEXT("peer"), TEXT("status")};

#define DEFINE(kind, metric, list, count, words) {.type = SHMETRICS_##kind, .name = TEXT(metric), .labels = (list), .label_count = (count), .help = TEXT(words)}

static const shmetrics_definition definitions[BUILTIN_COUNT] = {
	[REQUESTS] = DEFINE(COUNTER, "nginx_http_requests_total", of_request, 2, "Requests that have ended."),
	[REQUEST_DURATION] = DEFINE(HISTOGRAM, "nginx_http_request_duration_seconds", of_request, 1, "Time from a request's first byte to its end."),
	[REQUEST_BYTES] = DEFINE(COUNTER, "nginx_http_request_bytes_total", of_request, 1, "Bytes of requests, with their headers."),
	[RESPONSE_BYTES] = DEFINE(COUNTER, "nginx_http_response_bytes_total", of_request, 1, "Bytes sent to clients, with headers."),
	[CACHE_RESULTS] = DEFINE(COUNTER, "nginx_http_cache_requests_total", of_lookup, 2, "Lookups in a cache."),
	[UPSTREAM_REQUESTS] = DEFINE(COUNTER, "nginx_http_upstream_requests_total", of_attempt, 3, "Attempts to get an answer from an upstream."),
	[UPSTREAM_CONNECT_DURATION] = DEFINE(HISTOGRAM, "nginx_http_upstream_connect_duration_seconds", of_attempt, 1, "Time until an attempt had its connection."),
	[UPSTREAM_HEADER_DURATION] = DEFINE(HISTOGRAM, "nginx_http_upstream_header_duration_seconds", of_attempt, 1, "Time until an attempt had the response's header."),
	[UPSTREAM_RESPONSE_DURATION] = DEFINE(HISTOGRAM, "nginx_http_upstream_response_duration_seconds", of_attempt, 2, "Time until an attempt ended."),
	[CONNECTIONS_ACCEPTED] = DEFINE(COUNTER, "nginx_connections_accepted", NULL, 0, "Client connections that were accepted."),
	[CONNECTIONS_HANDLED] = DEFINE(COUNTER, "nginx_connections_handled", NULL, 0, "Accepted connections for which a worker had room."),
	[CONNECTIONS_ACTIVE] = DEFINE(GAUGE, "nginx_connections_active", NULL, 0, "Open client connections."),
	[CONNECTIONS_READING] = DEFINE(GAUGE, "nginx_connections_reading", NULL, 0, "Connections on which a request's header is being read."),
	[CONNECTIONS_WRITING] = DEFINE(GAUGE, "nginx_connections_writing", NULL, 0, "Connections on which a request is being answered."),
	[CONNECTIONS_WAITING] = DEFINE(GAUGE, "nginx_connections_waiting", NULL, 0, "Idle client connections."),
};

char *ngx_shmetrics_add_builtin(ngx_conf_t *cf, struct main_conf *conf)
{
	if (conf->has_builtin)
		return NGX_CONF_OK;
	conf->has_builtin = true;
	for (size_t i = 0; i < BUILTIN_COUNT; i++) {
		conf->builtin[i].config = (shmetrics_metric_config){
			.struct_size = sizeof(shmetrics_metric_config),
			.definition = definitions[i],
			/* A killed worker's connections end with it, and so must its share. */
			.gauge_mode = definitions[i].type == SHMETRICS_GAUGE ? SHMETRICS_LIVE_SUM : 0,
		};
		if (ngx_shmetrics_add_metric(cf, &conf->builtin[i]) != NGX_CONF_OK)
			return NGX_CONF_ERROR;
	}
	return NGX_CONF_OK;
}
