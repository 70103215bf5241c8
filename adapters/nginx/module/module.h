/*
 * The native nginx module. docs/nginx.md is its manual.
 *
 * The master only reads directives. Each worker attaches to the segment, and counts when a request ends.
 */
#ifndef NGX_SHMETRICS_MODULE_H
#define NGX_SHMETRICS_MODULE_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

#include <stdbool.h>

#include "shmetrics.h"

#pragma GCC visibility push(hidden)

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define TEXT(literal) {literal, sizeof(literal) - 1}

static inline shmetrics_text text_of(ngx_str_t s) { return (shmetrics_text){(const char *)s.data, s.len}; }
static inline ngx_str_t str_of(shmetrics_text t) { return (ngx_str_t){t.len, (u_char *)t.data}; }
static inline bool text_equal(shmetrics_text a, shmetrics_text b) { return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0); }

/* nginx takes off only the quotes around a whole word, and people write status="$status" too. The result ends with NUL, as a word does. */
static inline ngx_str_t unquote(ngx_str_t value)
{
	if (value.len < 2 || (value.data[0] != '"' && value.data[0] != '\'') || value.data[value.len - 1] != value.data[0])
		return value;
	value.data[value.len - 1] = 0;
	return (ngx_str_t){value.len - 2, value.data + 1};
}

/* Says whether a word is NAME=VALUE, and gives the value. */
static inline bool is_option(ngx_str_t word, const char *name, ngx_str_t *value)
{
	size_t len = strlen(name);
	if (word.len <= len || ngx_strncmp(word.data, name, len) != 0 || word.data[len] != '=')
		return false;
	*value = unquote((ngx_str_t){word.len - len - 1, word.data + len + 1});
	return true;
}

/* Logs what is wrong with a directive, to which nginx adds its file and line. */
#define CONF_ERROR(cf, ...) (ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, __VA_ARGS__), (char *)NGX_CONF_ERROR)

/* Where a directive stands. */
struct place {
	ngx_str_t file;
	ngx_uint_t line;
};

/* The file's data is NULL if there is no memory. */
static inline struct place place_of(ngx_conf_t *cf)
{
	ngx_str_t *file = &cf->conf_file->file.name;
	return (struct place){{file->len, ngx_pstrdup(cf->pool, file)}, cf->conf_file->line};
}

/* A variable that no directive had read before one of ours. */
struct first_use {
	ngx_uint_t index;
	struct place place;
};

struct metric {
	shmetrics_metric_config config;
	shmetrics_metric handle; /* zero until this worker has registered it */
	bool has_failed;         /* its registration, which has been logged */
	struct place place;      /* of its first directive */
};

/* A set of struct name. It lasts only while the configuration is read. */
struct names {
	ngx_rbtree_t tree;
	ngx_rbtree_node_t sentinel;
};

struct name {
	ngx_str_node_t key;
	struct metric *metric; /* that has this name, or NULL */
	struct name *shorter;  /* this name without its last word */
	struct name *longer;   /* the first of the names that are this one and one more word */
	struct name *next;     /* of the shorter name's longer ones */
};

/* The metrics of "shmetrics on". */
enum builtin {
	REQUESTS, REQUEST_DURATION, REQUEST_BYTES, RESPONSE_BYTES, CACHE_RESULTS,
	UPSTREAM_REQUESTS, UPSTREAM_CONNECT_DURATION, UPSTREAM_HEADER_DURATION, UPSTREAM_RESPONSE_DURATION,
	CONNECTIONS_ACCEPTED, CONNECTIONS_HANDLED, CONNECTIONS_ACTIVE, CONNECTIONS_READING, CONNECTIONS_WRITING, CONNECTIONS_WAITING,
	BUILTIN_COUNT
};

struct main_conf {
	ngx_array_t metrics;    /* of struct metric *, each name once */
	ngx_array_t first_uses; /* of struct first_use */
	struct names *names;
	struct metric builtin[BUILTIN_COUNT];
	bool has_builtin; /* some block says "shmetrics on" */
	bool has_page;
	bool has_segment_directive;
	shmetrics_options options;

	/* The rest is a worker's. */
	shmetrics_registry registry; /* zero until it has attached */
	shmetrics_error problem;     /* why it has no segment; empty while it has one */
	ngx_uint_t dropped;          /* updates that are yet to be counted as errors */
};

struct server_conf {
	shmetrics_text label;
};

/* A text that may have variables. */
struct expression {
	ngx_int_t variable; /* its index if the text is one variable alone, which is faster to read; or else NGX_ERROR */
	ngx_http_complex_value_t script;
};

/* One shmetrics_counter or shmetrics_histogram directive. */
struct rule {
	struct metric *metric;
	struct expression *labels;    /* in the metric's order */
	struct expression *value;     /* NULL means 1 */
	struct expression *condition; /* NULL means always */
};

/* The directives of one name that hold in a block. */
struct rules {
	ngx_array_t *list;   /* of struct rule, or NULL */
	struct names *names; /* of the list's metrics */
	bool is_off;         /* they are inherited past a "shmetrics off" */
};

struct location_conf {
	ngx_flag_t enable; /* stays NGX_CONF_UNSET if no block around says on or off */
	struct rules counters, histograms;
};

extern ngx_module_t ngx_http_shmetrics_module;

static inline struct main_conf *main_conf_of(ngx_http_request_t *r) { return ngx_http_get_module_main_conf(r, ngx_http_shmetrics_module); }
static inline struct location_conf *location_conf_of(ngx_http_request_t *r) { return ngx_http_get_module_loc_conf(r, ngx_http_shmetrics_module); }

static inline struct main_conf *conf_being_read(ngx_conf_t *cf) { return ngx_http_conf_get_module_main_conf(cf, ngx_http_shmetrics_module); }

/* Is NULL if the configuration has no http block. */
static inline struct main_conf *current_conf(void) { return ngx_http_cycle_get_module_main_conf(ngx_cycle, ngx_http_shmetrics_module); }

/* builtin.c */

extern const double ngx_shmetrics_default_buckets[19];
char *ngx_shmetrics_add_builtin(ngx_conf_t *cf, struct main_conf *conf);

/* declare.c */

char *ngx_shmetrics_counter_directive(ngx_conf_t *cf, ngx_command_t *command, void *location);
char *ngx_shmetrics_histogram_directive(ngx_conf_t *cf, ngx_command_t *command, void *location);

/* variables.c */

/* It fails for an expression that is NULL, as when there was no memory for it. */
char *ngx_shmetrics_compile(ngx_conf_t *cf, ngx_str_t source, struct expression *expression);
ngx_int_t ngx_shmetrics_evaluate(ngx_http_request_t *r, struct expression *expression, ngx_str_t *text);
/* Logs the line of each unknown variable, for which nginx is about to refuse the configuration without naming a line. */
void ngx_shmetrics_locate_unknown_variables(ngx_conf_t *cf);

/* names.c */

/* Each returns NULL if there is no memory, or was none for the set. */
struct names *ngx_shmetrics_new_names(ngx_conf_t *cf);
struct name *ngx_shmetrics_find_or_add(ngx_conf_t *cf, struct names *names, ngx_str_t text);
/* Finds or adds a name among those of all blocks, where it is linked to its shorter and longer ones. */
struct name *ngx_shmetrics_name(ngx_conf_t *cf, shmetrics_text text);

/* metrics.c */

/* Adds a metric to those that workers register, unless it is invalid or its name is taken. */
char *ngx_shmetrics_add_metric(ngx_conf_t *cf, struct metric *metric);
/* Returns the metric of a directive, which may be one that another block has declared. NULL is a logged error. */
struct metric *ngx_shmetrics_declare(ngx_conf_t *cf, const shmetrics_metric_config *config);
/* Gives each histogram that names no buckets the default ones. */
void ngx_shmetrics_fill_in_buckets(struct main_conf *conf);

/* servers.c */

ngx_int_t ngx_shmetrics_label_servers(ngx_conf_t *cf);

static inline shmetrics_text server_label(ngx_http_request_t *r)
{
	const struct server_conf *server = ngx_http_get_module_srv_conf(r, ngx_http_shmetrics_module);
	return server->label;
}

/* segment.c */

char *ngx_shmetrics_segment_directive(ngx_conf_t *cf, ngx_command_t *command, void *main_conf);
/* Attaches and registers if need be, and follows a replaced file. If it returns false, conf->problem says why. */
bool ngx_shmetrics_keep_up(struct main_conf *conf);

/* series.c */

typedef int series_update(shmetrics_series *series, double value);
/* Calls update with the series that has these label values. */
void ngx_shmetrics_update(struct metric *metric, const shmetrics_text *values, series_update *update, double value);

/* refusals.c */

/* Each logs the result of a call to the library if it is a refusal, unless its reason has just been logged. */
void ngx_shmetrics_log_refused_value(const struct metric *metric, int result, ngx_str_t value);
void ngx_shmetrics_log_refused_labels(const struct metric *metric, int result, const shmetrics_text *values);

/* requests.c, attempts.c and rules.c count. */

void ngx_shmetrics_count_request(ngx_http_request_t *r);
/* Has the upstream attempts and the cache result of the coming content handler counted when the request ends. */
void ngx_shmetrics_watch_attempts(ngx_http_request_t *r);
void ngx_shmetrics_apply_rules(ngx_http_request_t *r, const struct rules *rules);

/* Spells a status as $status does. */
static inline shmetrics_text status_label(ngx_uint_t status, char digits[3])
{
	digits[0] = (char)('0' + status / 100 % 10);
	digits[1] = (char)('0' + status / 10 % 10);
	digits[2] = (char)('0' + status % 10);
	return (shmetrics_text){digits, 3};
}

/* After this status a connection carries another protocol, such as WebSocket, for hours. That time is no latency. */
static inline bool is_upgrade(ngx_uint_t status) { return status == NGX_HTTP_SWITCHING_PROTOCOLS; }

static inline double seconds_of(ngx_msec_int_t millis) { return (double)ngx_max(millis, 0) / 1000; }

/* number.c */

enum reading { NO_NUMBER, A_NUMBER, NOT_A_NUMBER };
/* Reads a finite number, or adds up a list such as $upstream_response_time's "0.010, - : 0.020". */
enum reading ngx_shmetrics_read_number(ngx_str_t text, double *number);

/* connections.c */

ngx_int_t ngx_shmetrics_watch_connections(ngx_cycle_t *cycle);
/* Writes this worker's share of the gauges: now, or within moments. */
void ngx_shmetrics_sample_connections(void);
void ngx_shmetrics_sample_connections_soon(void);

/* page.c */

char *ngx_shmetrics_page_directive(ngx_conf_t *cf, ngx_command_t *command, void *location);

#pragma GCC visibility pop
#endif
