/* Reading shmetrics_counter and shmetrics_histogram: NAME [VALUE] [LABEL=TEXT ...] [OPTION=TEXT ...]. */

#include "module.h"

/* A directive as far as it has been read. */
struct draft {
	shmetrics_metric_config config;
	shmetrics_text *label_names;
	ngx_str_t *label_values;
	struct rule rule;
};

static char *read_value(ngx_conf_t *cf, struct draft *draft, ngx_str_t source)
{
	double number = 0;
	bool is_constant = ngx_http_script_variables_count(&source) == 0;
	if (is_constant && ngx_shmetrics_read_number(source, &number) != A_NUMBER)
		return CONF_ERROR(cf, "the value \"%V\" is neither a number nor a variable; a label is written NAME=VALUE", &source);
	if (number < 0 && draft->config.definition.type == SHMETRICS_COUNTER)
		return CONF_ERROR(cf, "the value \"%V\" is negative, and a counter cannot fall", &source);
	draft->rule.value = ngx_palloc(cf->pool, sizeof(struct expression));
	return ngx_shmetrics_compile(cf, source, draft->rule.value);
}

static char *read_condition(ngx_conf_t *cf, struct draft *draft, ngx_str_t source)
{
	if (ngx_http_script_variables_count(&source) == 0)
		return CONF_ERROR(cf, "the condition \"%V\" has no variable", &source);
	draft->rule.condition = ngx_palloc(cf->pool, sizeof(struct expression));
	return ngx_shmetrics_compile(cf, source, draft->rule.condition);
}

static char *read_help(ngx_conf_t *cf, struct draft *draft, ngx_str_t help)
{
	(void)cf;
	draft->config.definition.help = text_of(help);
	return NGX_CONF_OK;
}

/* nginx ends each word with a NUL. */
static char *read_buckets(ngx_conf_t *cf, struct draft *draft, ngx_str_t list)
{
	static const char separators[] = ", ";
	shmetrics_definition *d = &draft->config.definition;
	if (d->type != SHMETRICS_HISTOGRAM)
		return CONF_ERROR(cf, "a counter has no buckets");
	double *bounds = ngx_palloc(cf->pool, (list.len + 1) * sizeof(double));
	if (!bounds)
		return NGX_CONF_ERROR;
	d->bounds = bounds;
	for (char *next = (char *)list.data; *next || d->bound_count == 0; next += strspn(next, separators)) {
		char *start = next;
		size_t len = strcspn(start, separators);
		bounds[d->bound_count++] = strtod(start, &next);
		if (len == 0 || next != start + len)
			return CONF_ERROR(cf, "the bucket \"%*s\" is not a number", len, start);
	}
	return NGX_CONF_OK;
}

static char *read_ttl(ngx_conf_t *cf, struct draft *draft, ngx_str_t time)
{
	ngx_int_t millis = ngx_parse_time(&time, 0);
	if (millis <= 0)
		return CONF_ERROR(cf, "the ttl \"%V\" is not a time above zero, such as 30s or 1h", &time);
	draft->config.definition.ttl = seconds_of(millis);
	return NGX_CONF_OK;
}

static char *read_max_series(ngx_conf_t *cf, struct draft *draft, ngx_str_t count)
{
	draft->config.max_series = ngx_atoi(count.data, count.len);
	return draft->config.max_series > 0 ? NGX_CONF_OK : CONF_ERROR(cf, "max_series \"%V\" is not a whole number above zero", &count);
}

static const struct {
	const char *name;
	char *(*read)(ngx_conf_t *cf, struct draft *draft, ngx_str_t value);
} options[] = {{"if", read_condition}, {"help", read_help}, {"buckets", read_buckets}, {"ttl", read_ttl}, {"max_series", read_max_series}};

static u_char *find_equals(ngx_str_t word) { return ngx_strlchr(word.data, word.data + word.len, '='); }

/* Says whether a name is at most one missing, extra, wrong or swapped letter from another, in any case. */
static bool is_near(ngx_str_t name, const char *other)
{
	size_t len = strlen(other);
	size_t shorter = ngx_min(name.len, len);
	size_t head = 0;
	while (head < shorter && ngx_tolower(name.data[head]) == other[head])
		head++;
	size_t tail = 0;
	while (head + tail < shorter && ngx_tolower(name.data[name.len - 1 - tail]) == other[len - 1 - tail])
		tail++;
	size_t differing = ngx_max(name.len, len) - head - tail;
	bool is_swap = differing == 2 && name.len == len && (char)name.data[head] == other[head + 1] && (char)name.data[head + 1] == other[head];
	return differing <= 1 || is_swap;
}

/* As a label, max_serie=100 would pass, and limit nothing. But bucket=images is a label, since options have numbers or sentences. */
static const char *mistyped_option(ngx_str_t name, ngx_str_t value)
{
	const char *characters = (char *)value.data;
	bool fits_option = strspn(characters, ".0123456789") > 0 || strchr(characters, ' ');
	if (!fits_option || strchr(characters, '$'))
		return NULL;
	for (size_t i = 0; i < LENGTH(options); i++) {
		if (options[i].read != read_condition && is_near(name, options[i].name))
			return options[i].name;
	}
	return NULL;
}

/* Finds the commas of a=$a, b=$b and of a=$a,b=$b, which is how a page has labels. */
static bool has_separating_comma(ngx_str_t value)
{
	const char *comma = strrchr((char *)value.data, ',');
	return comma && (comma[1] == 0 || strchr(comma, '='));
}

static char *read_label(ngx_conf_t *cf, struct draft *draft, ngx_str_t word)
{
	u_char *equals = find_equals(word);
	if (!equals)
		return CONF_ERROR(cf, "\"%V\" is not NAME=VALUE; if a value has spaces, quote the whole word, as in \"help=Calls of the API.\"", &word);
	ngx_str_t name = {(size_t)(equals - word.data), word.data};
	ngx_str_t value = {word.len - name.len - 1, equals + 1};
	if (has_separating_comma(value))
		return CONF_ERROR(cf, "\"%V\" has a comma; separate labels with spaces", &word);
	value = unquote(value);
	const char *option = mistyped_option(name, value);
	if (option)
		return CONF_ERROR(cf, "\"%V\" looks like the option \"%s\"; if it is a label, give it another name", &name, option);
	size_t i = draft->config.definition.label_count++;
	draft->label_names[i] = text_of(name);
	draft->label_values[i] = value;
	return NGX_CONF_OK;
}

static char *read_pair(ngx_conf_t *cf, struct draft *draft, ngx_str_t word, bool given[LENGTH(options)])
{
	for (size_t i = 0; i < LENGTH(options); i++) {
		ngx_str_t value;
		if (!is_option(word, options[i].name, &value))
			continue;
		if (given[i])
			return CONF_ERROR(cf, "the option \"%s\" is repeated", options[i].name);
		if (options[i].read != read_condition && value.data[0] == '$')
			return CONF_ERROR(cf, "\"%s\" is an option, and takes no variable; if it is a label, give it another name", options[i].name);
		given[i] = true;
		return options[i].read(cf, draft, value);
	}
	return read_label(cf, draft, word);
}

static char *read_words(ngx_conf_t *cf, struct draft *draft)
{
	const ngx_str_t *words = cf->args->elts;
	bool given[LENGTH(options)] = {false};
	draft->config.definition.name = text_of(words[1]);
	for (ngx_uint_t i = 2; i < cf->args->nelts; i++) {
		bool is_value = i == 2 && !find_equals(words[i]);
		if ((is_value ? read_value(cf, draft, words[i]) : read_pair(cf, draft, words[i], given)) != NGX_CONF_OK)
			return NGX_CONF_ERROR;
	}
	if (draft->config.definition.type == SHMETRICS_HISTOGRAM && !draft->rule.value)
		return CONF_ERROR(cf, "the histogram \"%V\" needs a value after its name, such as $request_time", &words[1]);
	return NGX_CONF_OK;
}

/* The metric may have the labels in another order, from another block's directive. */
static char *compile_labels(ngx_conf_t *cf, struct draft *draft)
{
	const shmetrics_definition *d = &draft->rule.metric->config.definition;
	draft->rule.labels = ngx_palloc(cf->pool, d->label_count * sizeof(struct expression));
	if (!draft->rule.labels)
		return NGX_CONF_ERROR;
	for (size_t i = 0; i < d->label_count; i++) {
		size_t own = 0;
		while (!text_equal(draft->label_names[own], d->labels[i]))
			own++;
		if (ngx_shmetrics_compile(cf, draft->label_values[own], &draft->rule.labels[i]) != NGX_CONF_OK)
			return NGX_CONF_ERROR;
	}
	return NGX_CONF_OK;
}

static char *add_rule(ngx_conf_t *cf, struct rules *rules, struct rule rule)
{
	if (!rules->list) {
		rules->list = ngx_array_create(cf->pool, 2, sizeof rule);
		rules->names = ngx_shmetrics_new_names(cf);
	}
	struct name *name = ngx_shmetrics_find_or_add(cf, rules->names, str_of(rule.metric->config.definition.name));
	if (!rules->list || !name)
		return NGX_CONF_ERROR;
	if (name->metric)
		return CONF_ERROR(cf, "the metric \"%V\" is duplicate in this block", &name->key.str);
	name->metric = rule.metric;
	struct rule *place = ngx_array_push(rules->list);
	if (!place)
		return NGX_CONF_ERROR;
	*place = rule;
	return NGX_CONF_OK;
}

static char *read_directive(ngx_conf_t *cf, int type, struct rules *rules)
{
	struct draft draft = {
		.label_names = ngx_palloc(cf->pool, cf->args->nelts * sizeof(shmetrics_text)),
		.label_values = ngx_palloc(cf->temp_pool, cf->args->nelts * sizeof(ngx_str_t)),
	};
	draft.config = (shmetrics_metric_config){.struct_size = sizeof draft.config, .definition = {.type = type, .labels = draft.label_names}};
	if (!draft.label_names || !draft.label_values || read_words(cf, &draft) != NGX_CONF_OK)
		return NGX_CONF_ERROR;
	draft.rule.metric = ngx_shmetrics_declare(cf, &draft.config);
	if (!draft.rule.metric || compile_labels(cf, &draft) != NGX_CONF_OK)
		return NGX_CONF_ERROR;
	return add_rule(cf, rules, draft.rule);
}

char *ngx_shmetrics_counter_directive(ngx_conf_t *cf, ngx_command_t *command, void *location)
{
	(void)command;
	struct location_conf *conf = location;
	return read_directive(cf, SHMETRICS_COUNTER, &conf->counters);
}

char *ngx_shmetrics_histogram_directive(ngx_conf_t *cf, ngx_command_t *command, void *location)
{
	(void)command;
	struct location_conf *conf = location;
	return read_directive(cf, SHMETRICS_HISTOGRAM, &conf->histograms);
}
