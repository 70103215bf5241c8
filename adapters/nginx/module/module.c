/* What nginx calls: the directives, their inheritance, and the hooks in a worker and in a request. */

#include "module.h"

enum { TICK_MILLIS = 1000 };

static void *create_main_conf(ngx_conf_t *cf)
{
	struct main_conf *conf = ngx_pcalloc(cf->pool, sizeof *conf);
	if (!conf || ngx_array_init(&conf->metrics, cf->pool, BUILTIN_COUNT, sizeof(struct metric *)) != NGX_OK)
		return NULL;
	conf->names = ngx_shmetrics_new_names(cf);
	return ngx_array_init(&conf->first_uses, cf->pool, 1, sizeof(struct first_use)) == NGX_OK ? conf : NULL;
}

static void *create_server_conf(ngx_conf_t *cf) { return ngx_pcalloc(cf->pool, sizeof(struct server_conf)); }

static void *create_location_conf(ngx_conf_t *cf)
{
	struct location_conf *conf = ngx_pcalloc(cf->pool, sizeof *conf);
	if (conf)
		conf->enable = NGX_CONF_UNSET;
	return conf;
}

static void inherit_rules(struct rules *own, const struct rules *outer, ngx_flag_t own_enable)
{
	if (own->list)
		return;
	*own = *outer;
	if (own_enable != NGX_CONF_UNSET)
		own->is_off = !own_enable;
}

static char *merge_location_conf(ngx_conf_t *cf, void *parent, void *child)
{
	(void)cf;
	const struct location_conf *outer = parent;
	struct location_conf *own = child;
	inherit_rules(&own->counters, &outer->counters, own->enable);
	inherit_rules(&own->histograms, &outer->histograms, own->enable);
	ngx_conf_merge_value(own->enable, outer->enable, NGX_CONF_UNSET);
	return NGX_CONF_OK;
}

static char *switch_directive(ngx_conf_t *cf, ngx_command_t *command, void *location)
{
	const struct location_conf *conf = location;
	char *problem = ngx_conf_set_flag_slot(cf, command, location);
	if (problem != NGX_CONF_OK || !conf->enable)
		return problem;
	return ngx_shmetrics_add_builtin(cf, conf_being_read(cf));
}

static ngx_int_t run_content_phase(ngx_http_request_t *r, ngx_http_phase_handler_t *phase)
{
	ngx_shmetrics_sample_connections_soon();
	ngx_shmetrics_watch_attempts(r);
	return ngx_http_core_content_phase(r, phase);
}

/* A handler in the phase before would miss the subrequests of slice and of a cache's background update, which start at this phase. */
static ngx_int_t wrap_content_phase(ngx_cycle_t *cycle)
{
	const struct main_conf *conf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_shmetrics_module);
	if (!conf || !conf->has_builtin)
		return NGX_OK;
	const ngx_http_core_main_conf_t *core = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_core_module);
	for (ngx_http_phase_handler_t *phase = core->phase_engine.handlers; phase->checker; phase++) {
		if (phase->checker == ngx_http_core_content_phase)
			phase->checker = run_content_phase;
	}
	return NGX_OK;
}

static ngx_int_t at_log(ngx_http_request_t *r)
{
	if (r != r->main)
		return NGX_OK; /* log_subrequest is on */
	const struct location_conf *location = location_conf_of(r);
	if (location->enable == 1)
		ngx_shmetrics_count_request(r);
	ngx_shmetrics_apply_rules(r, &location->counters);
	ngx_shmetrics_apply_rules(r, &location->histograms);
	ngx_shmetrics_sample_connections_soon();
	return NGX_OK;
}

static ngx_int_t add_log_handler(ngx_conf_t *cf)
{
	ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
	ngx_http_handler_pt *place = ngx_array_push(&core->phases[NGX_HTTP_LOG_PHASE].handlers);
	if (!place)
		return NGX_ERROR;
	*place = at_log;
	return NGX_OK;
}

static ngx_int_t after_configuration(ngx_conf_t *cf)
{
	struct main_conf *conf = conf_being_read(cf);
	if (conf->metrics.nelts == 0)
		return NGX_OK;
	ngx_shmetrics_fill_in_buckets(conf);
	ngx_shmetrics_locate_unknown_variables(cf);
	if (conf->has_builtin && ngx_shmetrics_label_servers(cf) != NGX_OK)
		return NGX_ERROR;
	return add_log_handler(cf);
}

/* A package loads the module into every nginx. One that has none of its directives gets no file. */
static bool is_used(const struct main_conf *conf) { return conf && (conf->metrics.nelts > 0 || conf->has_page); }

/*
 * The library has no thread. This timer lets an idle worker follow a replaced file, have the segment
 * swept, and try again to attach. It is cancelable, so it runs on in an old worker without keeping it alive.
 */
static void tick(ngx_event_t *timer)
{
	struct main_conf *conf = current_conf();
	if (is_used(conf) && ngx_shmetrics_keep_up(conf))
		ngx_shmetrics_sample_connections();
	timer->log = ngx_cycle->log;
	ngx_add_timer(timer, TICK_MILLIS);
}

static ngx_int_t start_worker(ngx_cycle_t *cycle)
{
	static ngx_connection_t no_connection = {.fd = -1}; /* the debug log reads a timer's descriptor */
	static ngx_event_t timer = {.data = &no_connection, .handler = tick, .cancelable = 1};
	const struct main_conf *conf = current_conf();
	if (ngx_process == NGX_PROCESS_HELPER || !is_used(conf))
		return NGX_OK;
	if (conf->has_builtin && ngx_shmetrics_watch_connections(cycle) != NGX_OK)
		return NGX_ERROR;
	tick(&timer);
	shmetrics_rely_on_timer(1);
	return NGX_OK;
}

#define ANY_BLOCK (NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF | NGX_HTTP_LIF_CONF)

static ngx_command_t directives[] = {
	{ngx_string("shmetrics"), ANY_BLOCK | NGX_CONF_FLAG, switch_directive, NGX_HTTP_LOC_CONF_OFFSET, offsetof(struct location_conf, enable), NULL},
	{ngx_string("shmetrics_counter"), ANY_BLOCK | NGX_CONF_1MORE, ngx_shmetrics_counter_directive, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},
	{ngx_string("shmetrics_histogram"), ANY_BLOCK | NGX_CONF_1MORE, ngx_shmetrics_histogram_directive, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},
	{ngx_string("shmetrics_segment"), NGX_HTTP_MAIN_CONF | NGX_CONF_1MORE, ngx_shmetrics_segment_directive, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL},
	{ngx_string("shmetrics_page"), NGX_HTTP_LOC_CONF | NGX_CONF_NOARGS, ngx_shmetrics_page_directive, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},
	ngx_null_command,
};

static ngx_http_module_t context = {
	.postconfiguration = after_configuration,
	.create_main_conf = create_main_conf,
	.create_srv_conf = create_server_conf,
	.create_loc_conf = create_location_conf,
	.merge_loc_conf = merge_location_conf,
};

ngx_module_t ngx_http_shmetrics_module = {
	NGX_MODULE_V1,
	.ctx = &context,
	.commands = directives,
	.type = NGX_HTTP_MODULE,
	.init_module = wrap_content_phase,
	.init_process = start_worker,
};
