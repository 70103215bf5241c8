/*
 * Finding metrics by name. Two metrics can share a name on the page only if their names are equal,
 * or one is the other and one more word, as with a_count and a. Only those need to be compared.
 */

#include "module.h"

static ngx_str_t without_last_word(ngx_str_t name)
{
	while (name.len > 0 && name.data[--name.len] != '_') {
	}
	return name;
}

struct names *ngx_shmetrics_new_names(ngx_conf_t *cf)
{
	struct names *names = ngx_palloc(cf->temp_pool, sizeof *names);
	if (names) {
		ngx_rbtree_init(&names->tree, &names->sentinel, ngx_str_rbtree_insert_value);
	}
	return names;
}

struct name *ngx_shmetrics_find_or_add(ngx_conf_t *cf, struct names *names, ngx_str_t text)
{
	if (!names)
		return NULL;
	uint32_t hash = ngx_crc32_short(text.data, text.len);
	struct name *name = (struct name *)ngx_str_rbtree_lookup(&names->tree, &text, hash);
	if (name)
		return name;
	name = ngx_palloc(cf->temp_pool, sizeof *name);
	if (!name)
		return NULL;
	*name = (struct name){.key = {.node.key = hash, .str = text}};
	ngx_rbtree_insert(&names->tree, &name->key.node);
	return name;
}

struct name *ngx_shmetrics_name(ngx_conf_t *cf, shmetrics_text text)
{
	struct names *all = conf_being_read(cf)->names;
	struct name *name = ngx_shmetrics_find_or_add(cf, all, str_of(text));
	if (!name || name->shorter)
		return name;
	name->shorter = ngx_shmetrics_find_or_add(cf, all, without_last_word(name->key.str));
	if (!name->shorter)
		return NULL;
	name->next = name->shorter->longer;
	name->shorter->longer = name;
	return name;
}
