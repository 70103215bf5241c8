/* Taking a worker's counts out of a series, for a host that moves them to another. */

#include <math.h>
#include <stdlib.h>

#include "writer.h"

/* A scraper takes any fall for a reset, and counts the whole series again. That is harmless only in a new one. */
enum { MAX_AGE_TO_FALL = 60 * SECOND };

/* The margin is for rounding: workers add up their fractions in another order than the segment does. */
static bool covers(double amount, double there) { return amount >= there - 1e-6; }

/* Lowers a count, though not below zero, and returns how much is still to be taken. */
static double lower(struct segment *s, record r, struct cells cells, size_t cell, double amount)
{
	for (uint64_t old; amount > 0 && seg_load_to_write(s, r, &cells, cell, &old);) {
		double there = count_float(old);
		if (cells_swap(&cells, cell, old, covers(amount, there) ? 0 : count_plus(old, -amount)))
			return amount - there;
	}
	return amount;
}

static void lower_with_stripes(const struct series *s, size_t cell, double amount)
{
	struct segment *seg = segment_of(s->family);
	amount = lower(seg, s->record, seg_cells(seg, s->record), cell, amount);
	struct extensions stripes = stripes_of(s);
	for (size_t i = 0; i < stripes.len; i++)
		amount = lower(seg, s->record, seg_extension_cells(seg, s->record, stripes.items[i]), STRIPE_PAD_BEFORE + cell, amount);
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

/*
 * Waiting for the lock on byte 0 would stall the host, and giving up would leave a series at zero for good.
 * So this can delete a count that comes just then. Its worker then finds the series gone, and adds it to the other one.
 */
static void delete_if_empty(struct family *f, record r)
{
	for (int i = 0; i < MAX_RESTARTS && is_empty(f, r); i++) {
		if (delete_if(segment_of(f), r, is_empty, f)) {
			/* A death here leaves the series count high until the next sweep. */
			FAILPOINT("delete/before-count");
			count_deleted_series(segment_of(f), f->record);
		}
	}
}

static bool are_valid(const struct family *f, struct own_counts own)
{
	if (is_counter(f))
		return own.value >= 0 && own.bucket_count == 0;
	return !isnan(own.value) && CELL_FIRST_BUCKET + own.bucket_count <= value_cells(&f->definition);
}

/* A series lacks counts if some were deleted or went to the overflow series. Taking the rest from other workers would lose theirs. */
static bool may_take(const struct family *f, shmetrics_value total, struct own_counts own)
{
	double wanted = is_counter(f) ? own.value : 0;
	for (size_t i = 0; i < own.bucket_count; i++) {
		if (total.buckets[i] < own.buckets[i])
			return false;
		wanted += own.buckets[i];
	}
	double there = size_of(f, total);
	bool is_new = unix_micros() - total.created * MILLISECOND < MAX_AGE_TO_FALL;
	return covers(there, wanted) && (is_new || covers(wanted, there));
}

bool take_back(struct series *s, struct own_counts own)
{
	struct family *f = s->family;
	bool has_had_room = s->record.at != 0; /* or else its counts are in the overflow series */
	if (f->definition.type == SHMETRICS_GAUGE || !are_valid(f, own) || !has_had_room || live_record(f))
		return false;
	uint64_t buckets[MAX_BOUNDS + 1] = {0};
	shmetrics_value total = {.buckets = buckets};
	if (!series_current(s) || !read_record(f, s->record, &total))
		return true;
	if (!may_take(f, total, own))
		return false;
	/* A death from here until the host has added these counts elsewhere loses them. It may leave the series at zero. */
	if (is_counter(f))
		lower_with_stripes(s, 0, own.value);
	else
		finish_in_record(segment_of(f), s->record, CELL_SUM, float_plus, -own.value);
	for (size_t i = 0; i < own.bucket_count; i++)
		lower_with_stripes(s, CELL_FIRST_BUCKET + i, own.buckets[i]);
	delete_if_empty(f, s->record);
	return true;
}
