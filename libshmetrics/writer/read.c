/* Reading series as a scrape would; see internal/schema/reader.go. */

#include <math.h>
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
	if (isnan(so_far) || isnan(share)) /* as Go's max and min, which the page uses */
		return NAN;
	if (mode == SHMETRICS_LIVE_MAX)
		return MAX(so_far, share);
	return mode == SHMETRICS_LIVE_MIN ? MIN(so_far, share) : so_far + share;
}

/* Combines the shares that count, and reports whether a page would show the result. */
static bool read_shares(const struct family *f, record r, shmetrics_value *v)
{
	const struct segment *s = segment_of(f);
	struct stored_shares all = shares_of(s, r);
	int fd = seg_reopen(s);
	size_t counted = 0;
	bool withdrawn = false;
	uint64_t latest = 0;
	for (size_t i = 0; i < all.len; i++) {
		const struct stored_share *share = &all.items[i];
		withdrawn |= share->withdrawn;
		if (!share_lasts(share) && (share->withdrawn || !worker_alive(fd, share->e.tag)))
			continue;
		if (counted == 0 || share->time > latest) {
			v->value = share->number;
			latest = share->time;
		} else if (latest == 0) {
			v->value = combine(f->definition.mode, v->value, share->number);
		}
		counted++;
		if (share->e.tag == s->self_id)
			v->own = share->number;
	}
	if (fd >= 0)
		close(fd);
	free(all.items);
	if (f->definition.mode == LIVE_AVERAGE && counted > 0)
		v->value /= (double)counted;
	return counted > 0 || (all.whole && f->definition.mode == SHMETRICS_LIVE_SUM && !withdrawn);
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

bool read_record(const struct family *f, record r, shmetrics_value *v)
{
	const struct segment *s = segment_of(f);
	struct extensions list = {0};
	bool shown = !seg_extensions(s, r, &list) && add_cells(f, r, 0, v);
	if (f->definition.mode != SHARED) {
		shown = shown && read_shares(f, r, v);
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

struct value_listing {
	struct family *family;
	struct buffer *values;
	struct buffer key;
	size_t count;
};

static void append_if_of_family(void *context, record r)
{
	struct value_listing *l = context;
	const struct family *f = l->family;
	family_id id;
	text values;
	if (r.at == 0 || seg_key_start(segment_of(f), r) != f->order.stored_id)
		return;
	if (seg_key(segment_of(f), r, &l->key) && split_key(buffer_text(&l->key), &id, &values) && !is_overflow(values)) {
		append_declared_values(l->values, f->order, f->definition.label_count, values);
		l->count++;
	}
}

size_t append_all_values(struct family *f, struct buffer *b)
{
	const struct record_set *records = live_record(f) ? NULL : list_series(f);
	b->failed = !records;
	struct value_listing l = {.family = f, .values = b};
	for (size_t i = 0; records && !b->failed && i < records->capacity; i++)
		append_if_of_family(&l, records->entries[i]);
	buffer_free(&l.key);
	return l.count;
}

size_t append_added_values(struct family *f, struct buffer *b)
{
	b->failed = live_record(f);
	const struct segment *s = segment_of(f);
	struct value_listing l = {.family = f, .values = b};
	if (!b->failed)
		follow_additions(s, &f->next_unreported, catalog_buckets(&s->layout), s->layout.buckets.length, append_if_of_family, &l);
	if (b->failed)
		f->next_unreported = 0;
	buffer_free(&l.key);
	return l.count;
}
