/* The variables in our directives. */

#include "module.h"

/* A script's flushes list its variables. */
static ngx_int_t lone_variable(const ngx_http_core_main_conf_t *core, const ngx_http_complex_value_t *script)
{
	if (!script->flushes)
		return NGX_ERROR;
	const ngx_http_variable_t *first = (ngx_http_variable_t *)core->variables.elts + script->flushes[0];
	return script->value.len == strlen("$") + first->name.len ? (ngx_int_t)script->flushes[0] : NGX_ERROR;
}

char *ngx_shmetrics_compile(ngx_conf_t *cf, ngx_str_t source, struct expression *expression)
{
	if (!expression)
		return NGX_CONF_ERROR;
	const ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
	ngx_uint_t first_new = core->variables.nelts;
	ngx_http_compile_complex_value_t compiler = {.cf = cf, .value = &source, .complex_value = &expression->script};
	if (ngx_http_compile_complex_value(&compiler) != NGX_OK)
		return NGX_CONF_ERROR;
	expression->variable = lone_variable(core, &expression->script);
	for (ngx_uint_t index = first_new; index < core->variables.nelts; index++) {
		struct first_use *use = ngx_array_push(&conf_being_read(cf)->first_uses);
		if (!use)
			return NGX_CONF_ERROR;
		*use = (struct first_use){index, place_of(cf)};
		if (!use->place.file.data)
			return NGX_CONF_ERROR;
	}
	return NGX_CONF_OK;
}

ngx_int_t ngx_shmetrics_evaluate(ngx_http_request_t *r, struct expression *expression, ngx_str_t *text)
{
	if (expression->variable == NGX_ERROR)
		return ngx_http_complex_value(r, &expression->script, text);
	const ngx_http_variable_value_t *value = ngx_http_get_flushed_variable(r, (ngx_uint_t)expression->variable);
	*text = value && !value->not_found ? (ngx_str_t){value->len, value->data} : (ngx_str_t)ngx_string("");
	return NGX_OK;
}

static bool starts_with(ngx_str_t name, ngx_str_t prefix) { return name.len >= prefix.len && ngx_strncmp(name.data, prefix.data, prefix.len) == 0; }

static bool exists(const ngx_http_core_main_conf_t *core, ngx_str_t name)
{
	const ngx_hash_key_t *keys = core->variables_keys->keys.elts;
	for (ngx_uint_t i = 0; i < core->variables_keys->keys.nelts; i++) {
		if (text_equal(text_of(keys[i].key), text_of(name)))
			return true;
	}
	const ngx_http_variable_t *prefixes = core->prefix_variables.elts;
	for (ngx_uint_t i = 0; i < core->prefix_variables.nelts; i++) {
		if (starts_with(name, prefixes[i].name))
			return true;
	}
	return false;
}

void ngx_shmetrics_locate_unknown_variables(ngx_conf_t *cf)
{
	const ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
	const ngx_array_t *first_uses = &conf_being_read(cf)->first_uses;
	const struct first_use *uses = first_uses->elts;
	const ngx_http_variable_t *variables = core->variables.elts;
	for (ngx_uint_t i = 0; i < first_uses->nelts; i++) {
		const ngx_str_t *name = &variables[uses[i].index].name;
		if (!exists(core, *name))
			ngx_log_error(NGX_LOG_EMERG, cf->log, 0, "unknown \"%V\" variable in %V:%ui", name, &uses[i].place.file, uses[i].place.line);
	}
}
