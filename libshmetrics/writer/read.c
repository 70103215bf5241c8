/* Reading series as a scrape would; see internal/schema/reader.go. */

#include <stdlib.h>
#include <unistd.h>

#include "writer.h"

/* Adds the value cells of a record or a stripe. It returns false if that is gone. */
static bool add_cells(const struct family *f, struct block b, size_t first, shmetrics_value *v)
{
	uint64_t cells[CELL_FIRST_BUCKET + MAX_BOUNDS + 1] = {0};
	size_t count = value_cells(&f->definition);
	if (seg_read(segment_of(f), b, first, cells, count))
		return false;
	v->value += f->definition.type == SHMETRICS_COUNTER ? count_float(cells[0]) : float_from_bits(cells[0]);
	for (size_t i = CELL_FIRST_BUCKET; i < count; i++) {
		v->count += cells[i];
		if (v->buckets)
			v->buckets[i - CELL_FIRST_BUCKET] += cells[i];
	}
	return true;
}

static double combine(int mode, double so_far, double share)
{
	if (mode == SHMETRICS_LIVE_MAX)
		return MAX(so_far, share);
	return mode == SHMETRICS_LIVE_MIN ? MIN(so_far, share) : so_far + share;
}

/* Combines the live workers' shares, and reports whether a page would show the result. */
static bool read_shares(const struct family *f, const struct extensions *list, shmetrics_value *v)
{
	const struct segment *s = segment_of(f);
	int fd = seg_reopen(s);
	bool any = false;
	bool withdrawn = false;
	for (size_t i = 0; i < list->len; i++) {
		struct extension e = list->items[i];
		uint64_t cell;
		if (extension_kind(e) != KIND_SHARE || seg_read(s, e.block, 0, &cell, 1))
			continue;
		withdrawn |= cell == WITHDRAWN;
		if (cell == WITHDRAWN || !worker_alive(fd, e.tag))
			continue;
		double share = float_from_bits(cell);
		v->value = any ? combine(f->definition.mode, v->value, share) : share;
		any = true;
		if (e.tag == s->self_id)
			v->own = share;
	}
	if (fd >= 0)
		close(fd);
	return any || (f->definition.mode == SHMETRICS_LIVE_SUM && !withdrawn);
}

/* Adds a default gauge's shares to its base, and reports whether a page would show the result. */
static bool read_default_shares(const struct segment *s, record r, shmetrics_value *v)
{
	struct gauge_parts parts = gauge_parts_of(s, r);
	v->value += parts_added(s, &parts);
	v->own = v->value;
	bool shown = !info_ended(s, &parts);
	free(parts.shares);
	return shown;
}

static bool read_record(const struct family *f, record r, shmetrics_value *v)
{
	const struct segment *s = segment_of(f);
	struct extensions list = {0};
	bool shown = !seg_extensions(s, r, &list) && add_cells(f, r, 0, v);
	if (f->definition.mode != SHARED) {
		shown = shown && read_shares(f, &list, v);
	} else if (f->definition.type == SHMETRICS_GAUGE) {
		shown = shown && read_default_shares(s, r, v);
	} else {
		for (size_t i = 0; i < list.len; i++) {
			if (extension_kind(list.items[i]) == KIND_STRIPE)
				(void)add_cells(f, list.items[i].block, STRIPE_PAD_BEFORE, v);
		}
		v->own = v->value;
	}
	free(list.items);
	v->created = clock_created(family_cell(s, r, r.cells - 1U));
	return shown && v->created != 0;
}

bool read_series(struct family *f, text values, shmetrics_value *value)
{
	if (live_record(f))
		return false;
	struct buffer key = {0};
	record r;
	append_stored_key(&key, f, values);
	bool shown = !key.failed && !seg_lookup(segment_of(f), buffer_text(&key), &r) && read_record(f, r, value);
	buffer_free(&key);
	return shown;
}

size_t append_all_values(struct family *f, struct buffer *b)
{
	b->failed = live_record(f) || !list_series(f);
	struct buffer key = {0};
	size_t count = 0;
	for (size_t i = 0; !b->failed && i < f->list.records.capacity; i++) {
		family_id id;
		text values;
		if (seg_key(segment_of(f), f->list.records.entries[i], &key) && split_key(buffer_text(&key), &id, &values) && !is_overflow(values)) {
			append_declared_values(b, f->order, f->definition.label_count, values);
			count++;
		}
	}
	buffer_free(&key);
	return count;
}
