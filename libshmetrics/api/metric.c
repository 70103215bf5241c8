#include <inttypes.h>

#include "api.h"

#define MAX_TTL_SECONDS (20.0 * 365 * 24 * 60 * 60)

static error_code new_settings(const shmetrics_metric_config *c, struct settings *s, shmetrics_error *error)
{
	const shmetrics_definition *d = &c->definition;
	if (!(d->ttl >= 0))
		return fail(error, "the TTL is %g seconds, and must be from 0 to 20 years", d->ttl);
	if (c->max_series < 0)
		return fail(error, "max_series is %" PRId64 ", and must not be negative", c->max_series);
	if (c->le_spelling < 0 || c->le_spelling > SHMETRICS_LE_JAVASCRIPT)
		return fail(error, "le_spelling %d is unknown", c->le_spelling);
	if (d->help.len > MAX_HELP_LEN / 3) /* repair can triple it */
		return fail(error, "the help is longer than %d bytes", MAX_HELP_LEN / 3);
	s->cells[CELL_TTL] = (uint64_t)(MIN(d->ttl, MAX_TTL_SECONDS) * 1e9);
	s->cells[CELL_MAX_SERIES] = (uint64_t)MIN(c->max_series, INT32_MAX);
	s->cells[CELL_MAX_BUCKETS] = d->type == SHMETRICS_HISTOGRAM ? DEFAULT_MAX_BUCKETS : 0;
	s->bound_spelling = (uint64_t)c->le_spelling;
	if (encode_quantiles(c, &s->quantiles, error))
		return ERR_OTHER;
	append_repaired(&s->help, d->help);
	return s->help.failed ? fail(error, "%s", error_text(ERR_NO_MEMORY)) : ERR_NONE;
}

/* Returns the mode in a gauge's definition. What else a named mode means lies in the series' extensions. */
static int stored_mode(int named_mode)
{
	switch (named_mode) {
	case SHMETRICS_SHARED:
	case SHMETRICS_MOST_RECENT:
		return SHARED;
	case SHMETRICS_SUM:
		return SHMETRICS_LIVE_SUM;
	case SHMETRICS_MAX:
	case SHMETRICS_LIVE_MOST_RECENT:
		return SHMETRICS_LIVE_MAX;
	case SHMETRICS_MIN:
		return SHMETRICS_LIVE_MIN;
	case SHMETRICS_EVERY_PROCESS:
		return SHMETRICS_PER_PROCESS;
	case SHMETRICS_LIVE_AVERAGE:
		return LIVE_AVERAGE;
	case SHMETRICS_LIVE_SUM_IF_ANY:
		return LIVE_SUM_IF_ANY;
	default:
		return named_mode;
	}
}

error_code read_metric_config(const shmetrics_metric_config *config, struct definition *d, struct settings *settings, shmetrics_error *error)
{
	error_code err = new_definition(&config->definition, stored_mode(config->gauge_mode), d, error);
	return err ? err : new_settings(config, settings, error);
}

void free_metric_config(struct definition *d, struct settings *settings)
{
	buffer_free(&d->encoded);
	buffer_free(&settings->help);
	buffer_free(&settings->quantiles);
}

error_code check_not_reserved(text name, shmetrics_error *error)
{
	return has_prefix(name, text_of("shmetrics_")) ? fail(error, "names that start with shmetrics_ are reserved") : ERR_NONE;
}

error_code register_metric(struct worker *w, const shmetrics_metric_config *config, struct family **f, shmetrics_error *error)
{
	struct definition d = {0};
	struct settings settings = {0};
	error_code err = read_metric_config(config, &d, &settings, error);
	if (!err)
		err = worker_register(w, &d, &settings, config->replace, f, error);
	if (!err)
		choose_mode(*f, config->gauge_mode);
	free_metric_config(&d, &settings);
	return err;
}

int shmetrics_register_with(shmetrics_registry registry, const shmetrics_metric_config *config, shmetrics_metric *metric, shmetrics_error *error)
{
	struct worker *w = worker_of(registry);
	shmetrics_metric_config c;
	copy_sized(&c, sizeof c, config, config->struct_size);
	struct family *f = NULL;
	enter();
	error_code err = check_not_reserved(c.definition.name, error);
	if (!err)
		err = register_metric(w, &c, &f, error);
	if (err)
		count_error(w, NULL);
	leave();
	if (err) {
		wrap(error, "register %s %s", type_name(c.definition.type), quote(c.definition.name).text);
		return SHMETRICS_FAILED;
	}
	*metric = (shmetrics_metric)f;
	return SHMETRICS_OK;
}

int shmetrics_register(shmetrics_registry registry, const shmetrics_definition *definition, shmetrics_metric *metric, shmetrics_error *error)
{
	shmetrics_metric_config config = {.struct_size = sizeof config, .definition = *definition};
	return shmetrics_register_with(registry, &config, metric, error);
}

enum reason encode_values(const struct family *f, const text *values, size_t count, struct buffer *list)
{
	if (count != f->definition.label_count)
		return WRONG_LABELS;
	for (size_t i = 0; i < count; i++) {
		append_value(list, values[i]);
		if (list->len > MAX_VALUES_LEN || list->failed)
			return LABELS_TOO_LONG;
	}
	return ACCEPTED;
}

static int call_on_series(void (*call)(struct family *, text), shmetrics_metric metric, const text *values, size_t count)
{
	struct family *f = family_of(metric);
	struct buffer list = {0};
	enum reason why = encode_values(f, values, count, &list);
	enter();
	if (why == ACCEPTED)
		call(f, buffer_text(&list));
	buffer_free(&list);
	return leave_with(f->worker, why == WRONG_LABELS ? refuse(f, why) : ACCEPTED);
}

int shmetrics_delete(shmetrics_metric metric, const shmetrics_text *values, size_t count) { return call_on_series(delete_series, metric, values, count); }
int shmetrics_withdraw(shmetrics_metric metric, const shmetrics_text *values, size_t count) { return call_on_series(withdraw, metric, values, count); }

/* Gives the wanted value of each declared label, which lies in repaired. It returns false if no series can match. */
static bool values_by_label(const struct family *f, const text *names, const text *values, size_t count, struct buffer *repaired, text *wanted)
{
	for (size_t i = 0; i < count; i++)
		append_value(repaired, values[i]);
	text rest = buffer_text(repaired);
	for (size_t i = 0; i < count; i++) {
		int label = index_of_value(f->definition.labels, names[i]);
		text value;
		if (label < 0 || !next_value(&rest, &value) || (wanted[label].data && !text_equal(wanted[label], value)))
			return false;
		wanted[label] = value;
	}
	return true;
}

int shmetrics_delete_matching(shmetrics_metric metric, const shmetrics_text *names, const shmetrics_text *values, size_t count, size_t *deleted)
{
	struct family *f = family_of(metric);
	text wanted[MAX_LABELS] = {0};
	struct buffer repaired = {0};
	bool possible = values_by_label(f, names, values, count, &repaired, wanted);
	enter();
	size_t matched = possible ? delete_matching(f, wanted) : 0;
	buffer_free(&repaired);
	if (deleted)
		*deleted = matched;
	return leave_with(f->worker, ACCEPTED);
}

int shmetrics_reset(shmetrics_metric metric)
{
	struct family *f = family_of(metric);
	enter();
	delete_matching(f, NULL);
	reset_overflow(f);
	return leave_with(f->worker, ACCEPTED);
}

int shmetrics_reset_overflow(shmetrics_metric metric)
{
	enter();
	reset_overflow(family_of(metric));
	return leave_with(family_of(metric)->worker, ACCEPTED);
}

static int list_values(size_t (*append)(struct family *, struct buffer *), shmetrics_metric metric, text *values, size_t *series_count)
{
	struct buffer all = {0};
	enter();
	size_t count = append(family_of(metric), &all);
	leave();
	/* With the NUL, even an empty list has memory. */
	bool whole = buffer_append(&all, "", 1);
	if (!whole)
		buffer_free(&all);
	*values = (text){all.data, whole ? all.len - 1 : 0};
	*series_count = whole ? count : 0;
	return whole ? SHMETRICS_OK : SHMETRICS_FAILED;
}

int shmetrics_list(shmetrics_metric metric, shmetrics_text *values, size_t *series_count) { return list_values(append_all_values, metric, values, series_count); }
int shmetrics_list_added(shmetrics_metric metric, shmetrics_text *values, size_t *series_count) { return list_values(append_added_values, metric, values, series_count); }

int shmetrics_read(shmetrics_metric metric, const shmetrics_text *values, size_t count, shmetrics_value *value)
{
	struct family *f = family_of(metric);
	shmetrics_value v = {.struct_size = value->struct_size, .buckets = value->buckets};
	for (size_t i = CELL_FIRST_BUCKET; v.buckets && i < value_cells(&f->definition); i++)
		v.buckets[i - CELL_FIRST_BUCKET] = 0;
	struct buffer list = {0};
	enter();
	bool shown = encode_values(f, values, count, &list) == ACCEPTED && read_series(f, buffer_text(&list), &v);
	leave();
	buffer_free(&list);
	memcpy(value, &v, MIN(sizeof v, v.struct_size));
	return shown ? SHMETRICS_OK : SHMETRICS_MISSING;
}

const char *shmetrics_refusal_name(int result)
{
	bool is_refusal = result >= SHMETRICS_REFUSED_SEGMENT_FULL && result <= SHMETRICS_REFUSED_BAD_EXEMPLAR;
	return is_refusal ? reason_name((enum reason)(result - REFUSED)) : NULL;
}

int shmetrics_refuse(shmetrics_metric metric, int reason)
{
	struct family *f = family_of(metric);
	enum reason why = reason == SHMETRICS_WRONG_LABELS ? WRONG_LABELS : BAD_VALUE;
	if (shmetrics_refusal_name(reason))
		why = (enum reason)(reason - REFUSED);
	enter();
	return leave_with(f->worker, refuse(f, why));
}
