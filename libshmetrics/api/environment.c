/* Options as people type them. */

#include "api.h"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static int lower(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

/* Takes a prefix in either case. */
static bool take(text *t, const char *prefix)
{
	size_t len = strlen(prefix);
	for (size_t i = 0; i < len; i++) {
		if (i >= t->len || lower(t->data[i]) != prefix[i])
			return false;
	}
	*t = text_after(*t, len);
	return true;
}

static bool is_word(text t, const char *word) { return take(&t, word) && t.len == 0; }

/* strtod would follow the host's locale. */
static bool take_number(text *t, double *number)
{
	size_t digits = 0;
	double scale = 1;
	*number = 0;
	for (bool fraction = false; t->len > 0; *t = text_after(*t, 1)) {
		if (t->data[0] == '.' && !fraction) {
			fraction = true;
			continue;
		}
		if (!is_digit(t->data[0]))
			break;
		*number = *number * 10 + (t->data[0] - '0');
		scale *= fraction ? 10 : 1;
		digits++;
	}
	*number /= scale;
	return digits > 0;
}

int shmetrics_parse_size(shmetrics_text given, int64_t *bytes, shmetrics_error *error)
{
	static const char *const units[] = {"k", "m", "g"};
	text rest = trimmed(given);
	double number;
	bool valid = take_number(&rest, &number);
	rest = trimmed(rest);
	for (size_t i = 0; i < LENGTH(units); i++) {
		if (take(&rest, units[i])) {
			number *= 1 << (10 * (i + 1));
			(void)take(&rest, "i");
			break;
		}
	}
	(void)take(&rest, "b");
	if (!valid || rest.len > 0) {
		fail(error, "%s is not a size, such as 64m or 1GiB", quote(given).text);
		return SHMETRICS_FAILED;
	}
	if (!(number >= (double)MIN_SIZE && number <= (double)MAX_SIZE)) {
		fail(error, "the size %s is outside 64 KiB to 16 GiB", quote(given).text);
		return SHMETRICS_FAILED;
	}
	*bytes = (int64_t)number;
	return SHMETRICS_OK;
}

static error_code parse_mode(text given, uint32_t *mode, shmetrics_error *error)
{
	text rest = given;
	(void)take(&rest, "0o");
	for (; rest.len > 0 && rest.data[0] >= '0' && rest.data[0] <= '7' && *mode <= 0777; rest = text_after(rest, 1))
		*mode = *mode * 8 + (uint32_t)(rest.data[0] - '0');
	if (rest.len > 0 || *mode > 0777 || (*mode & 0600) != 0600)
		return fail(error, "SHMETRICS_MODE is %s, and must be an octal mode that lets the owner read and write, such as 0660", quote(given).text);
	return ERR_NONE;
}

static error_code parse_clear(text given, int *clear, shmetrics_error *error)
{
	if (is_word(given, "gauges"))
		*clear = SHMETRICS_CLEAR_GAUGES;
	else if (is_word(given, "all"))
		*clear = SHMETRICS_CLEAR_ALL;
	else if (given.len > 0 && !is_word(given, "nothing") && !is_word(given, "none"))
		return fail(error, "SHMETRICS_CLEAR_ON_RESTART is %s, and must be gauges, all or nothing", quote(given).text);
	return ERR_NONE;
}

error_code read_environment(shmetrics_config *config, shmetrics_error *error)
{
	shmetrics_options *o = &config->options;
	if (o->path.len == 0)
		o->path = variable("SHMETRICS_SEGMENT");
	if (o->path.len == 0)
		o->path = config->default_path;
	if (o->path.len == 0)
		return fail(error, "no segment is named: give a path, or set SHMETRICS_SEGMENT");
	if (o->group.len == 0)
		o->group = variable("SHMETRICS_GROUP");
	if (config->program.len == 0)
		config->program = variable("SHMETRICS_PROGRAM");
	if (config->owner.len == 0)
		config->owner = variable("SHMETRICS_OWNER");
	text size = variable("SHMETRICS_SIZE");
	if (o->size == 0 && size.len > 0 && shmetrics_parse_size(size, &o->size, error) != SHMETRICS_OK)
		return wrap(error, "SHMETRICS_SIZE");
	if (o->size == 0)
		o->size = config->default_size;
	text mode = variable("SHMETRICS_MODE");
	if (o->mode == 0 && mode.len > 0 && parse_mode(mode, &o->mode, error))
		return ERR_OTHER;
	return config->clear_on_restart != 0 ? ERR_NONE : parse_clear(variable("SHMETRICS_CLEAR_ON_RESTART"), &config->clear_on_restart, error);
}
