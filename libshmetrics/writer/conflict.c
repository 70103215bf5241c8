/* Telling the log that a later definition hides a family. The sweeper finds that out. */

#include <stdarg.h>
#include <stdio.h>

#include "writer.h"

/* Two of these fit in a log line. The end of a longer definition is cut. */
struct description {
	char text[190];
	size_t len;
};

__attribute__((format(printf, 2, 3))) static void describe_more(struct description *d, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int added = vsnprintf(d->text + d->len, sizeof d->text - d->len, format, arguments);
	va_end(arguments);
	d->len = MIN(d->len + (size_t)MAX(added, 0), sizeof d->text - 1);
}

/* As Definition.Describe. */
static struct description describe(const struct definition *d)
{
	static const char *const modes[] = {[SHMETRICS_LIVE_SUM] = "live sum", "live max", "live min", "per worker", "per process", "live average", "live sum if any"};
	struct description out = {0};
	describe_more(&out, "%s %.*s{", type_name(d->type), (int)d->name.len, d->name.data);
	const char *separator = "";
	for (text rest = d->labels, label; next_value(&rest, &label); separator = ",")
		describe_more(&out, "%s%.*s", separator, (int)label.len, label.data);
	describe_more(&out, "}");
	if (d->type == SHMETRICS_GAUGE && d->mode != SHMETRICS_DEFAULT_MODE)
		describe_more(&out, ", mode %s", modes[d->mode]);
	if (definition_is_native(d))
		describe_more(&out, ", native");
	for (size_t i = 0; i < d->bound_count; i++)
		describe_more(&out, "%s %.15g", i == 0 ? ", buckets" : "", definition_bound(d, i));
	return out;
}

void log_conflict(struct family *f)
{
	const struct segment *s = segment_of(f);
	family_id hidden_by = family_cell(s, f->record, CELL_HIDDEN_BY);
	if (hidden_by == 0 || hidden_by == f->logged_hidden_by) {
		f->logged_hidden_by = hidden_by;
		return;
	}
	record later = find_family(s, hidden_by);
	if (later.at == 0 || family_cell(s, later, CELL_REGISTERED) <= family_cell(s, f->record, CELL_REGISTERED))
		return; /* the family has been registered again since the sweep */
	struct definition shown = {0};
	if (!read_definition(s, later, &shown)) {
		f->logged_hidden_by = hidden_by;
		struct description own = describe(&f->definition);
		struct description other = describe(&shown);
		report(f->worker, SHMETRICS_LOG_WARNING, "A metric is left off the page, since a later definition has its name; rename one, or make them agree: hidden=\"%s\" shown=\"%s\"", own.text, other.text);
	}
	buffer_free(&shown.encoded);
}
