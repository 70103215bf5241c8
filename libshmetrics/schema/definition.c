#include <math.h>

#include "schema.h"

const char *type_name(int type)
{
	static const char *const names[] = {"metric", "counter", "gauge", "histogram", "summary"};
	return names[type >= SHMETRICS_COUNTER && type <= SHMETRICS_SUMMARY ? type : 0];
}

static bool valid_name(text name, bool colons)
{
	for (size_t i = 0; i < name.len; i++) {
		char c = name.data[i];
		bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (colons && c == ':');
		if (!letter && !(i > 0 && c >= '0' && c <= '9'))
			return false;
	}
	return name.len > 0;
}

bool valid_label_name(text name) { return valid_name(name, false); }

error_code validate_name(text name, shmetrics_error *error)
{
	if (name.len == 0)
		return fail(error, "the name is empty");
	if (!valid_name(name, true))
		return fail(error, "the name must match [a-zA-Z_:][a-zA-Z0-9_:]*");
	if (has_prefix(name, text_of("__")))
		return fail(error, "names that start with __ are reserved");
	if (name.len > MAX_NAME_LEN)
		return fail(error, "the name is longer than %d bytes", MAX_NAME_LEN);
	return ERR_NONE;
}

static error_code validate_label(const shmetrics_definition *d, int mode, size_t i, shmetrics_error *error)
{
	text name = d->labels[i];
	if (!valid_label_name(name))
		return fail(error, "the label name %s must match [a-zA-Z_][a-zA-Z0-9_]*", quote(name).text);
	if (has_prefix(name, text_of("__")) || has_prefix(name, text_of("shmetrics_")))
		return fail(error, "the label name %s is reserved, like all that start with __ or shmetrics_", quote(name).text);
	for (size_t earlier = 0; earlier < i; earlier++) {
		if (text_equal(d->labels[earlier], name))
			return fail(error, "the label %s is repeated", quote(name).text);
	}
	if ((d->type == SHMETRICS_HISTOGRAM && text_equal(name, text_of("le"))) || (d->type == SHMETRICS_SUMMARY && text_equal(name, text_of("quantile"))))
		return fail(error, "the label name %s is reserved in a %s", quote(name).text, type_name(d->type));
	if ((mode == SHMETRICS_PER_WORKER && text_equal(name, text_of("worker"))) || (mode == SHMETRICS_PER_PROCESS && text_equal(name, text_of("pid"))))
		return fail(error, "the label name %s is reserved in a per-worker gauge", quote(name).text);
	return ERR_NONE;
}

static error_code validate_bounds(const double *bounds, size_t count, shmetrics_error *error)
{
	if (count > MAX_BOUNDS)
		return fail(error, "there are more than %d buckets", MAX_BOUNDS);
	for (size_t i = 0; i < count; i++) {
		if (isnan(bounds[i]))
			return fail(error, "a bucket is NaN");
		if (bounds[i] == INFINITY)
			return fail(error, "only the last bucket may be +Inf");
		if (i > 0 && bounds[i] <= bounds[i - 1])
			return fail(error, "the buckets must increase, but %.15g follows %.15g", bounds[i], bounds[i - 1]);
	}
	return ERR_NONE;
}

static error_code validate(const shmetrics_definition *d, int mode, shmetrics_error *error)
{
	if (validate_name(d->name, error))
		return ERR_OTHER;
	if (d->type < SHMETRICS_COUNTER || d->type > SHMETRICS_SUMMARY)
		return fail(error, "type %d is unknown", d->type);
	if (mode < SHARED || mode > LIVE_SUM_IF_ANY || (mode != SHARED && d->type != SHMETRICS_GAUGE))
		return fail(error, "mode %d is unknown", mode);
	if (d->label_count > MAX_LABELS)
		return fail(error, "there are more than %d labels", MAX_LABELS);
	for (size_t i = 0; i < d->label_count; i++) {
		if (validate_label(d, mode, i, error))
			return ERR_OTHER;
	}
	return validate_bounds(d->bounds, d->bound_count, error);
}

static void encode(const shmetrics_definition *d, int mode, struct buffer *b)
{
	const uint8_t head[DEFINITION_HEAD] = {(uint8_t)d->type, (uint8_t)mode, [4] = (uint8_t)d->bound_count, (uint8_t)(d->bound_count >> 8)};
	buffer_append(b, head, sizeof head);
	for (size_t i = 0; i < d->bound_count; i++) {
		double bound = d->bounds[i] == 0 ? 0 : d->bounds[i]; /* -0 is 0 */
		buffer_append(b, &bound, sizeof bound);
	}
	append_value(b, d->name);
	for (size_t i = 0; i < d->label_count; i++)
		append_value(b, d->labels[i]);
}

/* The caller frees d->encoded, also after a failure. */
error_code new_definition(const shmetrics_definition *given, int mode, struct definition *d, shmetrics_error *error)
{
	shmetrics_definition plain = *given;
	if (plain.type != SHMETRICS_HISTOGRAM)
		plain.bound_count = 0;
	if (plain.bound_count > 0 && plain.bounds[plain.bound_count - 1] == INFINITY)
		plain.bound_count--;
	if (validate(&plain, mode, error))
		return ERR_OTHER;
	encode(&plain, mode, &d->encoded);
	if (d->encoded.len > MAX_ENCODED_LEN)
		return fail(error, "the label names take more than %d KiB", MAX_ENCODED_LEN >> 10);
	return decode_definition(d) ? ERR_NONE : fail(error, "%s", error_text(ERR_NO_MEMORY));
}

bool decode_definition(struct definition *d)
{
	text all = buffer_text(&d->encoded);
	const uint8_t *head = (const uint8_t *)all.data;
	if (d->encoded.failed || all.len < DEFINITION_HEAD)
		return false;
	d->id = __builtin_bswap64(checksum(all) | UINT64_C(1) << 63);
	d->type = head[0];
	d->mode = head[1];
	d->bound_count = head[4] | (size_t)head[5] << 8;
	size_t names_at = DEFINITION_HEAD + d->bound_count * sizeof(double);
	d->labels = text_after(all, MIN(names_at, all.len));
	if (!next_value(&d->labels, &d->name))
		return false;
	text rest = d->labels;
	d->label_count = 0;
	for (text label; next_value(&rest, &label);)
		d->label_count++;
	return rest.len == 0 && d->type >= SHMETRICS_COUNTER && d->type <= SHMETRICS_SUMMARY && d->mode <= LIVE_SUM_IF_ANY;
}

bool definition_is_native(const struct definition *d) { return d->encoded.data[2] != 0; }

double definition_bound(const struct definition *d, size_t i)
{
	return float_from_bits(first_word(text_after(buffer_text(&d->encoded), DEFINITION_HEAD + i * sizeof(double))));
}

size_t value_cells(const struct definition *d)
{
	if (d->type == SHMETRICS_HISTOGRAM || d->type == SHMETRICS_SUMMARY)
		return CELL_FIRST_BUCKET + d->bound_count + 1;
	return d->mode == SHARED ? 1 : 0;
}

static text before_labels(const struct definition *d) { return (text){d->encoded.data, d->encoded.len - d->labels.len}; }

uint64_t unordered_id(const struct definition *d)
{
	uint64_t id = checksum(before_labels(d));
	text rest = d->labels;
	for (text label; next_value(&rest, &label);)
		id += checksum(label);
	return id;
}

bool equal_but_for_labels(const struct definition *a, const struct definition *b) { return text_equal(before_labels(a), before_labels(b)); }

/* own has no label twice. */
bool equal_but_for_order(const struct definition *own, const struct definition *other)
{
	if (own->label_count != other->label_count || !equal_but_for_labels(own, other))
		return false;
	text rest = own->labels;
	for (text label; next_value(&rest, &label);) {
		if (index_of_value(other->labels, label) < 0)
			return false;
	}
	return true;
}

/* Reports whether d puts this name on a page. */
static bool takes_name(const struct definition *d, text name)
{
	if (!has_prefix(name, d->name))
		return false;
	text suffix = text_after(name, d->name.len);
	if (text_equal(suffix, text_of("_count")) || text_equal(suffix, text_of("_sum")))
		return d->type == SHMETRICS_HISTOGRAM || d->type == SHMETRICS_SUMMARY;
	return suffix.len == 0 || (d->type == SHMETRICS_HISTOGRAM && text_equal(suffix, text_of("_bucket")));
}

/* No suffix ends in another, so a shared name is always one family's own. */
bool share_a_name(const struct definition *a, const struct definition *b) { return takes_name(a, b->name) || takes_name(b, a->name); }
