/* The configuration's list of metrics, in which the library finds each one valid, and no two in conflict. */

#include "module.h"

static bool is_builtin(const struct main_conf *conf, const struct metric *metric)
{
	return metric >= conf->builtin && metric < conf->builtin + BUILTIN_COUNT;
}

static char *check(ngx_conf_t *cf, const shmetrics_metric_config *config)
{
	shmetrics_error error;
	return shmetrics_check_metric(config, NULL, &error) == SHMETRICS_OK ? NGX_CONF_OK : CONF_ERROR(cf, "%s", error.text);
}

/* Logs the conflict, if there is one. */
static bool conflicts(ngx_conf_t *cf, const struct metric *metric, const struct metric *other)
{
	shmetrics_error error;
	if (!other || shmetrics_check_metric(&metric->config, &other->config, &error) == SHMETRICS_OK)
		return false;
	const char *directive = is_builtin(conf_being_read(cf), other) ? "\"shmetrics on\" at " : "";
	ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "%s (from %s%V:%ui)", error.text, directive, &other->place.file, other->place.line);
	return true;
}

char *ngx_shmetrics_add_metric(ngx_conf_t *cf, struct metric *metric)
{
	struct name *name = ngx_shmetrics_name(cf, metric->config.definition.name);
	if (!name || conflicts(cf, metric, name->metric) || conflicts(cf, metric, name->shorter->metric))
		return NGX_CONF_ERROR;
	for (const struct name *longer = name->longer; longer; longer = longer->next) {
		if (conflicts(cf, metric, longer->metric))
			return NGX_CONF_ERROR;
	}
	name->metric = metric;
	metric->place = place_of(cf);
	struct metric **last = ngx_array_push(&conf_being_read(cf)->metrics);
	if (!last || !metric->place.file.data)
		return NGX_CONF_ERROR;
	*last = metric;
	return NGX_CONF_OK;
}

static bool has_label(const shmetrics_definition *d, shmetrics_text name)
{
	for (size_t i = 0; i < d->label_count; i++) {
		if (text_equal(d->labels[i], name))
			return true;
	}
	return false;
}

static bool same_labels(const shmetrics_definition *a, const shmetrics_definition *b)
{
	for (size_t i = 0; i < a->label_count; i++) {
		if (!has_label(b, a->labels[i]))
			return false;
	}
	return a->label_count == b->label_count;
}

static bool same_buckets(const shmetrics_definition *a, const shmetrics_definition *b)
{
	for (size_t i = 0; i < a->bound_count && i < b->bound_count; i++) {
		if (a->bounds[i] != b->bounds[i])
			return false;
	}
	return a->bound_count == b->bound_count;
}

/* Returns what two directives of one metric disagree on, or NULL. Each may leave an option to the other. */
static const char *disagreement(const shmetrics_metric_config *a, const shmetrics_metric_config *b)
{
	const shmetrics_definition *x = &a->definition;
	const shmetrics_definition *y = &b->definition;
	if (x->type != y->type)
		return "another type";
	if (!same_labels(x, y))
		return "other labels";
	if (x->bounds && y->bounds && !same_buckets(x, y))
		return "other buckets";
	if (x->help.len > 0 && y->help.len > 0 && !text_equal(x->help, y->help))
		return "another help";
	if (x->ttl != 0 && y->ttl != 0 && x->ttl != y->ttl)
		return "another ttl";
	if (a->max_series != 0 && b->max_series != 0 && a->max_series != b->max_series)
		return "another max_series";
	return NULL;
}

static void take_options(shmetrics_metric_config *to, const shmetrics_metric_config *from)
{
	if (from->definition.bounds) {
		to->definition.bounds = from->definition.bounds;
		to->definition.bound_count = from->definition.bound_count;
	}
	if (from->definition.help.len > 0)
		to->definition.help = from->definition.help;
	to->definition.ttl = ngx_max(to->definition.ttl, from->definition.ttl);
	to->max_series = ngx_max(to->max_series, from->max_series);
}

static struct metric *declare_again(ngx_conf_t *cf, struct metric *metric, const shmetrics_metric_config *config)
{
	const char *difference = disagreement(&metric->config, config);
	if (difference) {
		ngx_str_t name = str_of(config->definition.name);
		ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "the metric \"%V\" already has %s (from %V:%ui)", &name, difference, &metric->place.file, metric->place.line);
		return NULL;
	}
	take_options(&metric->config, config);
	return metric;
}

struct metric *ngx_shmetrics_declare(ngx_conf_t *cf, const shmetrics_metric_config *config)
{
	if (check(cf, config) != NGX_CONF_OK)
		return NULL;
	const struct name *name = ngx_shmetrics_name(cf, config->definition.name);
	if (!name)
		return NULL;
	if (name->metric && !is_builtin(conf_being_read(cf), name->metric))
		return declare_again(cf, name->metric, config);
	struct metric *metric = ngx_pcalloc(cf->pool, sizeof *metric);
	if (!metric)
		return NULL;
	metric->config = *config;
	return ngx_shmetrics_add_metric(cf, metric) == NGX_CONF_OK ? metric : NULL;
}

void ngx_shmetrics_fill_in_buckets(struct main_conf *conf)
{
	struct metric **all = conf->metrics.elts;
	for (ngx_uint_t i = 0; i < conf->metrics.nelts; i++) {
		shmetrics_definition *d = &all[i]->config.definition;
		if (d->type == SHMETRICS_HISTOGRAM && !d->bounds) {
			d->bounds = ngx_shmetrics_default_buckets;
			d->bound_count = LENGTH(ngx_shmetrics_default_buckets);
		}
	}
}
