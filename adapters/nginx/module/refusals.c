/* Logging a refused update with the text that caused it, which a client may have chosen. */

#include "module.h"

enum {
	QUIET_MILLIS = 10000, /* after a line, for its reason */
	MAX_TEXT_BYTES = 100,
	REASONS = SHMETRICS_REFUSED_BAD_EXEMPLAR - SHMETRICS_REFUSED_SEGMENT_FULL + 1,
};

static bool is_due(int result)
{
	static struct {
		bool is_logged;
		ngx_msec_t at;
	} last[REASONS];
	size_t reason = (size_t)(result - SHMETRICS_REFUSED_SEGMENT_FULL);
	if (reason >= REASONS || (last[reason].is_logged && ngx_current_msec - last[reason].at < QUIET_MILLIS))
		return false;
	last[reason].is_logged = true;
	last[reason].at = ngx_current_msec;
	return true;
}

/* As in the access log, all but printable ASCII is escaped. So a text cannot forge a line or drive a terminal. */
static u_char *print_quoted(u_char *next, u_char *end, shmetrics_text text)
{
	next = ngx_slprintf(next, end, "\"");
	for (size_t i = 0; i < text.len && i < MAX_TEXT_BYTES; i++) {
		u_char byte = (u_char)text.data[i];
		bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
		next = ngx_slprintf(next, end, is_plain ? "%c" : "\\x%02Xd", (int)byte);
	}
	return text.len > MAX_TEXT_BYTES ? ngx_slprintf(next, end, "\"... (%uz bytes)", text.len) : ngx_slprintf(next, end, "\"");
}

static void log_line(const struct metric *metric, int result, const u_char *cause, const u_char *end)
{
	ngx_str_t name = str_of(metric->config.definition.name);
	ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0, "shmetrics: %V refused an update (%s)%*s", &name, shmetrics_refusal_name(result), (size_t)(end - cause), cause);
}

void ngx_shmetrics_log_refused_value(const struct metric *metric, int result, ngx_str_t value)
{
	if (!is_due(result))
		return;
	u_char cause[NGX_MAX_ERROR_STR];
	u_char *end = cause + sizeof cause;
	u_char *next = ngx_slprintf(cause, end, ": value ");
	log_line(metric, result, cause, print_quoted(next, end, text_of(value)));
}

void ngx_shmetrics_log_refused_labels(const struct metric *metric, int result, const shmetrics_text *values)
{
	if (!is_due(result))
		return;
	const shmetrics_definition *d = &metric->config.definition;
	u_char cause[NGX_MAX_ERROR_STR];
	u_char *end = cause + sizeof cause;
	u_char *next = cause;
	for (size_t i = 0; i < d->label_count; i++) {
		next = ngx_slprintf(next, end, "%s %*s=", i == 0 ? ": labels" : "", d->labels[i].len, d->labels[i].data);
		next = print_quoted(next, end, values[i]);
	}
	log_line(metric, result, cause, next);
}
