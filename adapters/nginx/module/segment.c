/* Attaching a worker to the segment, and registering the metrics there. Either may fail, and is tried again each second. */

#include <grp.h>

#include "module.h"

/* So many dropped updates are counted at a time, which takes a few milliseconds. */
enum { MAX_ERRORS_AT_ONCE = 100000 };

static char *read_size(ngx_conf_t *cf, ngx_str_t size, shmetrics_options *options)
{
	shmetrics_error error;
	return shmetrics_parse_size(text_of(size), &options->size, &error) == SHMETRICS_OK ? NGX_CONF_OK : CONF_ERROR(cf, "%s", error.text);
}

static char *read_mode(ngx_conf_t *cf, ngx_str_t digits, shmetrics_options *options)
{
	char *end;
	unsigned long mode = strtoul((char *)digits.data, &end, 8);
	if (*end || mode > 0777 || (mode & 0600) != 0600)
		return CONF_ERROR(cf, "\"%V\" is not an octal mode that lets the owner read and write, such as 0660", &digits);
	options->mode = (uint32_t)mode;
	return NGX_CONF_OK;
}

static char *read_group(ngx_conf_t *cf, ngx_str_t group, shmetrics_options *options)
{
	if (ngx_atoi(group.data, group.len) == NGX_ERROR && !getgrnam((char *)group.data))
		return CONF_ERROR(cf, "there is no group \"%V\"", &group);
	options->group = text_of(group);
	return NGX_CONF_OK;
}

static char *read_word(ngx_conf_t *cf, ngx_str_t word, shmetrics_options *options)
{
	ngx_str_t value;
	if (is_option(word, "size", &value))
		return read_size(cf, value, options);
	if (is_option(word, "mode", &value))
		return read_mode(cf, value, options);
	if (is_option(word, "group", &value))
		return read_group(cf, value, options);
	if (word.data[0] != '/' || options->path.len > 0)
		return CONF_ERROR(cf, "invalid parameter \"%V\": give one absolute path, and size=, mode= or group=", &word);
	if (ngx_http_script_variables_count(&word) > 0)
		return CONF_ERROR(cf, "the path \"%V\" cannot have variables", &word);
	options->path = text_of(word);
	return NGX_CONF_OK;
}

char *ngx_shmetrics_segment_directive(ngx_conf_t *cf, ngx_command_t *command, void *main_conf)
{
	(void)command;
	struct main_conf *conf = main_conf;
	if (conf->has_segment_directive)
		return "is duplicate";
	conf->has_segment_directive = true;
	const ngx_str_t *words = cf->args->elts;
	for (ngx_uint_t i = 1; i < cf->args->nelts; i++) {
		if (read_word(cf, words[i], &conf->options) != NGX_CONF_OK)
			return NGX_CONF_ERROR;
	}
	return NGX_CONF_OK;
}

/* nginx drops warnings by default, and the library's are about metrics that may be missing. */
static void log_line(void *context, int level, const char *line)
{
	(void)context;
	ngx_uint_t nginx_level = level == SHMETRICS_LOG_INFO ? NGX_LOG_INFO : NGX_LOG_ERR;
	ngx_log_error(nginx_level, ngx_cycle->log, 0, "shmetrics: %s", line);
}

/* Returns an environment variable from past the spaces and quotes that the library drops. */
static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value ? value + strspn(value, " \t\r\n\"'") : "";
}

/* Returns the path of nginx.conf, which names an instance through reloads, binary upgrades and restarts. ../lua/host.lua must give the same. */
static const char *config_file(void)
{
	static char path[NGX_MAX_PATH];
	ngx_str_t file = ngx_cycle->conf_file;
	if (file.data[0] == '/' || !getcwd(path, sizeof path))
		path[0] = 0;
	u_char *start = (u_char *)path;
	u_char *end = ngx_slprintf(start + strlen(path), start + sizeof path - 1, "/%V", &file);
	u_char *kept = start + 1;
	for (const u_char *next = kept; next < end; next++) {
		if (*next != '/' || kept[-1] != '/')
			*kept++ = *next;
	}
	*kept = 0;
	return path;
}

static bool claim_default_path(shmetrics_text *path, shmetrics_error *problem)
{
	shmetrics_error note;
	bool is_claimed = shmetrics_claim_path("/dev/shm/nginx", "nginx", config_file(), path, &note) == SHMETRICS_OK;
	(void)snprintf(problem->text, sizeof problem->text, "%.400s; choose a path with shmetrics_segment", note.text);
	if (is_claimed && note.text[0])
		log_line(NULL, SHMETRICS_LOG_WARNING, problem->text);
	return is_claimed;
}

static bool choose_path(shmetrics_config *config, shmetrics_error *problem)
{
	const char *named = variable("SHMETRICS_SEGMENT");
	if (config->options.path.len > 0 || named[0] == '/')
		return true;
	if (named[0]) { /* it would depend on the folder that nginx was started from */
		(void)snprintf(problem->text, sizeof problem->text, "SHMETRICS_SEGMENT is \"%.200s\", and must be an absolute path", named);
		return false;
	}
	static shmetrics_text claimed;
	if (!claimed.data && !claim_default_path(&claimed, problem))
		return false;
	config->default_path = claimed;
	return true;
}

/* The program and the run are those of the Lua module, so that neither takes the other's start for a restart. */
static bool open_segment(struct main_conf *conf, shmetrics_error *problem)
{
	char program[NGX_MAX_PATH + sizeof "nginx "] = "";
	if (!variable("SHMETRICS_PROGRAM")[0])
		(void)snprintf(program, sizeof program, "nginx %s", config_file());
	shmetrics_config config = {
		.struct_size = sizeof config,
		.options = conf->options,
		.program = {program, strlen(program)},
		.run = shmetrics_run_of(ngx_process == NGX_PROCESS_WORKER ? ngx_parent : ngx_pid),
		.log = log_line,
		.return_refusals = true,
	};
	return choose_path(&config, problem) && shmetrics_open_with(&config, &conf->registry, problem) == SHMETRICS_OK;
}

/* The segment may have no room for a metric yet. */
static void register_missing(struct main_conf *conf)
{
	struct metric **all = conf->metrics.elts;
	for (ngx_uint_t i = 0; i < conf->metrics.nelts; i++) {
		struct metric *metric = all[i];
		shmetrics_error error;
		if (metric->handle || shmetrics_register_with(conf->registry, &metric->config, &metric->handle, &error) == SHMETRICS_OK)
			continue;
		if (!metric->has_failed)
			log_line(NULL, SHMETRICS_LOG_ERROR, error.text);
		metric->has_failed = true;
	}
}

bool ngx_shmetrics_keep_up(struct main_conf *conf)
{
	shmetrics_error problem;
	bool is_open = conf->registry || open_segment(conf, &problem);
	if (!is_open || shmetrics_keep_up(conf->registry, &problem) != SHMETRICS_OK) {
		if (strcmp(problem.text, conf->problem.text) != 0)
			log_line(NULL, SHMETRICS_LOG_ERROR, problem.text);
		conf->problem = problem;
		return false;
	}
	conf->problem.text[0] = 0;
	register_missing(conf);
	for (int i = 0; conf->dropped > 0 && i < MAX_ERRORS_AT_ONCE; i++, conf->dropped--)
		shmetrics_count_error(conf->registry);
	return true;
}
