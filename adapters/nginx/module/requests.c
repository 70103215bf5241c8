/* Counting a request that has ended. The numbers are those of the access log's variables. */

#include "module.h"

static ngx_uint_t status_of(const ngx_http_request_t *r)
{
	if (r->err_status)
		return r->err_status;
	if (r->headers_out.status)
		return r->headers_out.status;
	return r->http_version == NGX_HTTP_VERSION_9 ? 9 : 0;
}

static double duration_of(const ngx_http_request_t *r)
{
	const ngx_time_t *now = ngx_timeofday();
	return seconds_of((now->sec - r->start_sec) * 1000 + (ngx_msec_int_t)(now->msec - r->start_msec));
}

void ngx_shmetrics_count_request(ngx_http_request_t *r)
{
	struct metric *metrics = main_conf_of(r)->builtin;
	char digits[3];
	ngx_uint_t status = status_of(r);
	const shmetrics_text labels[] = {server_label(r), status_label(status, digits)};
	ngx_shmetrics_update(&metrics[REQUESTS], labels, shmetrics_counter_add, 1);
	if (!is_upgrade(status))
		ngx_shmetrics_update(&metrics[REQUEST_DURATION], labels, shmetrics_observe, duration_of(r));
	ngx_shmetrics_update(&metrics[REQUEST_BYTES], labels, shmetrics_counter_add, (double)r->request_length);
	ngx_shmetrics_update(&metrics[RESPONSE_BYTES], labels, shmetrics_counter_add, (double)r->connection->sent);
}
