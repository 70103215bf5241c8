/* The label "server". It comes from the configuration alone, so a wildcard or a regular expression stays as it is written. */

#include "module.h"

static struct server_conf *conf_of(const ngx_http_core_srv_conf_t *server) { return server->ctx->srv_conf[ngx_http_shmetrics_module.ctx_index]; }

/* Gives this address to each of its servers that has no label yet. */
static ngx_int_t label_by_address(ngx_conf_t *cf, const ngx_http_conf_addr_t *address)
{
	ngx_http_core_srv_conf_t **servers = address->servers.elts;
	for (ngx_uint_t i = 0; i < address->servers.nelts; i++) {
		struct server_conf *conf = conf_of(servers[i]);
		if (conf->label.len > 0)
			continue;
		ngx_str_t text = address->opt.addr_text;
		text.data = ngx_pstrdup(cf->pool, &text);
		if (!text.data)
			return NGX_ERROR;
		conf->label = text_of(text);
	}
	return NGX_OK;
}

ngx_int_t ngx_shmetrics_label_servers(ngx_conf_t *cf)
{
	const ngx_http_core_main_conf_t *core = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
	ngx_http_core_srv_conf_t **servers = core->servers.elts;
	for (ngx_uint_t i = 0; i < core->servers.nelts; i++)
		conf_of(servers[i])->label = text_of(servers[i]->server_name);

	for (ngx_uint_t i = 0; core->ports && i < core->ports->nelts; i++) {
		const ngx_http_conf_port_t *port = (ngx_http_conf_port_t *)core->ports->elts + i;
		const ngx_http_conf_addr_t *addresses = port->addrs.elts;
		for (ngx_uint_t j = 0; j < port->addrs.nelts; j++) {
			if (label_by_address(cf, &addresses[j]) != NGX_OK)
				return NGX_ERROR;
		}
	}
	return NGX_OK;
}
