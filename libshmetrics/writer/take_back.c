/* Taking a worker's counts out of a series, for a host that moves them to another. */

#include <stdlib.h>

#include "writer.h"

/* A scraper takes any fall for a reset, and counts the whole series again. That is harmless only in a new one. */
enum { MAX_AGE_TO_FALL = 60 * SECOND };

/* Workers add up their fractions in another order than the segment does. */
static bool covers(double amount, double wanted) { return amount >= wanted * (1 - 1e-9); }

/* Lowers a count, though not below zero, and returns how much is still to be taken. */
static double lower(struct segment *s, record r, struct cells cells, size_t cell, double amount)
{
	for (uint64_t old; amount > 0 && seg_load_to_write(s, r, &cells, cell, &old);) {
		double there = count_float(old);
		double taken = covers(amount, there) ? there : amount;
		if (cells_swap(&cells, cell, old, count_plus(old, -taken)))
			return amount - taken;
	}
	return amount;
}

static void lower_with_stripes(struct family *f, record r, size_t cell, double amount)
{
	struct segment *s = segment_of(f);
	amount = lower(s, r, seg_cells(s, r), cell, amount);
	struct extensions stripes = stripes_of(&(struct series){.family = f, .record = r});
	for (size_t i = 0; i < stripes.len; i++)
		amount = lower(s, r, seg_extension_cells(s, r, stripes.items[i]), STRIPE_PAD_BEFORE + cell, amount);
	free(stripes.items);
}

static bool is_counter(const struct family *f) { return f->definition.type == SHMETRICS_COUNTER; }

/* Returns a counter's value, or the number of observations. */
static double size_of(const struct family *f, shmetrics_value v) { return is_counter(f) ? v.value : (double)v.count; }

static bool is_empty(void *family, record r)
{
	shmetrics_value v = {0};
	return read_record(family, r, &v) && size_of(family, v) == 0;
}

static bool may_take(const struct family *f, shmetrics_value total, struct own_counts own)
{
	double wanted = is_counter(f) ? own.value : 0;
	for (size_t i = 0; i < own.bucket_count; i++)
		wanted += own.buckets[i];
	double there = size_of(f, total);
	bool is_new = unix_micros() - total.created * MILLISECOND < MAX_AGE_TO_FALL;
	return covers(there, wanted) && (is_new || covers(wanted, there));
}

static bool take_from_record(struct family *f, record r, struct own_counts own)
{
	shmetrics_value total = {0};
	if (!read_record(f, r, &total))
		return true;
	if (!may_take(f, total, own))
		return false;
	/* A death from here until the host has added them elsewhere loses these counts, and nobody else's. */
	if (is_counter(f))
		lower_with_stripes(f, r, 0, own.value);
	else
		finish_in_record(segment_of(f), r, CELL_SUM, float_plus, -own.value);
	for (size_t i = 0; i < own.bucket_count; i++)
		lower_with_stripes(f, r, CELL_FIRST_BUCKET + i, own.buckets[i]);
	/* A death here leaves the series at zero. One after the deletion leaves the series count high until the next sweep. */
	if (is_empty(f, r) && delete_if(segment_of(f), r, is_empty, f))
		count_deleted_series(segment_of(f), f->record);
	return true;
}

bool take_back(struct family *f, text values, struct own_counts own)
{
	bool fits = f->definition.type != SHMETRICS_GAUGE && CELL_FIRST_BUCKET + own.bucket_count <= value_cells(&f->definition);
	if (!fits || live_record(f))
		return false;
	struct buffer key = {0};
	record r;
	append_stored_key(&key, f, values);
	bool is_out = !key.failed && (seg_lookup(segment_of(f), buffer_text(&key), &r) || take_from_record(f, r, own));
	buffer_free(&key);
	return is_out;
}
