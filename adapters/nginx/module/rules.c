/* Updating the metrics of shmetrics_counter and shmetrics_histogram from a request's variables. */

#include "module.h"

/* As in access_log's if=. */
static bool is_false(ngx_str_t condition) { return condition.len == 0 || (condition.len == 1 && condition.data[0] == '0'); }

static ngx_int_t update(ngx_http_request_t *r, const struct rule *rule, double value)
{
	const shmetrics_definition *d = &rule->metric->config.definition;
	shmetrics_text labels[d->label_count + 1]; /* the library allows 256 */
	for (size_t i = 0; i < d->label_count; i++) {
		ngx_str_t label;
		if (ngx_shmetrics_evaluate(r, &rule->labels[i], &label) != NGX_OK)
			return NGX_ERROR;
		labels[i] = text_of(label);
	}
	ngx_shmetrics_update(rule->metric, labels, d->type == SHMETRICS_COUNTER ? shmetrics_counter_add : shmetrics_observe, value);
	return NGX_OK;
}

static ngx_int_t apply(ngx_http_request_t *r, const struct rule *rule)
{
	ngx_str_t text;
	if (rule->condition && ngx_shmetrics_evaluate(r, rule->condition, &text) != NGX_OK)
		return NGX_ERROR;
	if (rule->condition && is_false(text))
		return NGX_OK;
	if (!rule->value)
		return update(r, rule, 1);
	if (ngx_shmetrics_evaluate(r, rule->value, &text) != NGX_OK)
		return NGX_ERROR;
	double value;
	enum reading reading = ngx_shmetrics_read_number(text, &value);
	if (reading == NO_NUMBER)
		return NGX_OK;
	if (reading == A_NUMBER && (value >= 0 || rule->metric->config.definition.type != SHMETRICS_COUNTER))
		return update(r, rule, value);
	if (!rule->metric->handle)
		return NGX_ERROR;
	int result = shmetrics_refuse(rule->metric->handle, SHMETRICS_BAD_VALUE); /* which, unlike an update, creates no series */
	ngx_shmetrics_log_refused_value(rule->metric, result, text);
	return NGX_OK;
}

void ngx_shmetrics_apply_rules(ngx_http_request_t *r, const struct rules *rules)
{
	if (!rules->list || rules->is_off)
		return;
	const struct rule *all = rules->list->elts;
	for (ngx_uint_t i = 0; i < rules->list->nelts; i++) {
		if (apply(r, &all[i]) != NGX_OK)
			main_conf_of(r)->dropped++;
	}
}
