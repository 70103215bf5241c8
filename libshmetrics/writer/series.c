/* Binding a handle, and the updates of counters and histograms that need the lock. */

#include <math.h>
#include <stdlib.h>

#include "writer.h"

struct series *new_series(struct family *f, text values)
{
	KEEP_ERRNO; /* malloc can set it, and then succeed in another way */
	struct series *s = malloc(sizeof *s + values.len);
	if (!s)
		return NULL;
	*s = (struct series){.family = f, .values_len = values.len};
	memcpy(s->values, values.data, values.len);
	return s;
}

void free_series(struct series *s)
{
	if (s && s->holding)
		__atomic_sub_fetch(&s->holding->handles, 1, __ATOMIC_RELEASE);
	if (s)
		free(s->chunks);
	free(s);
}

/* Replaces a binding that could not be written. */
enum reason rebind(struct series *s)
{
	if (s->refusal != ACCEPTED)
		return s->refusal;
	struct segment *seg = segment_of(s->family);
	uint8_t old_stripe = s->stripe;
	s->stripe = 0;
	s->gauge_access = 0;
	s->target = (struct cells){0};
	if (!series_current(s) || !seg_touch(seg, s->record)) {
		record r;
		enum reason why = series_record(s, &r);
		if (why != ACCEPTED)
			return why;
		s->attachment = s->family->worker->attachment;
		s->record = r;
		forget_chunks(s);
	}
	if (s->family->definition.type == SHMETRICS_GAUGE)
		return ACCEPTED; /* it becomes writable at its first update, which the worker must note */
	/* Once anybody adds a stripe, every writer must leave the record's own cells: they share a cache line with its state. */
	s->target = seg_cells_until_extended(seg, s->record);
	if (seg_extended(seg, s->record))
		choose_stripe(s, old_stripe);
	return ACCEPTED;
}

void revive(struct series *s)
{
	if (!series_current(s) || !seg_alive(segment_of(s->family), s->record))
		(void)rebind(s);
}

/* Changes a value cell, and binds again if need be. */
static enum reason update(struct series *s, size_t cell, cell_change *change, double operand)
{
	struct segment *seg = segment_of(s->family);
	for (;;) {
		uint64_t old;
		/* An idle mark comes every sweep, and needs no new binding. */
		if (!series_current(s) || !s->target.cells || !seg_load_to_write(seg, s->record, &s->target, cell, &old)) {
			enum reason why = rebind(s);
			if (why != ACCEPTED)
				return why;
		} else if (cells_swap(&s->target, cell, old, change(old, operand))) {
			/* The sweeper may have marked it between the check and the swap, and would expire it just after this write. */
			seg_touch(seg, s->record);
			return ACCEPTED;
		}
	}
}

void finish_in_record(struct segment *s, record r, size_t cell, cell_change *change, double operand)
{
	struct cells own = seg_cells(s, r);
	for (uint64_t old; seg_load_to_write(s, r, &own, cell, &old);) {
		if (cells_swap(&own, cell, old, change(old, operand)))
			return;
	}
}

void finish_in_extension(struct segment *s, record r, struct extension e, size_t cell, uint64_t word)
{
	struct cells cells = seg_extension_cells(s, r, e);
	for (uint64_t old; cell < e.block.cells && seg_load_to_write(s, r, &cells, cell, &old);) {
		if (old == word || cells_swap(&cells, cell, old, word))
			return;
	}
}

bool is_written(const struct series *s)
{
	uint64_t clock;
	return series_current(s) && !seg_read(segment_of(s->family), s->record, s->record.cells - 1U, &clock, 1) && clock_created(clock) != 0;
}

static uint64_t created_now(uint64_t clock, double unused) { return (void)unused, clock_with_created_now(clock); }

void mark_written(struct series *s)
{
	if (series_current(s) && !is_written(s))
		finish_in_record(segment_of(s->family), s->record, s->record.cells - 1U, created_now, 0);
}

/* What one update adds. A counter has only the amount. */
struct addition {
	double amount;
	size_t bucket;
	uint32_t count;
};

static enum reason try_count(struct series *s, struct addition a) { return update(s, 0, count_plus, a.amount); }

static uint64_t plus_count(uint64_t old, double count) { return old + (uint64_t)count; }

static enum reason try_observe(struct series *s, struct addition a)
{
	enum reason why = update(s, CELL_FIRST_BUCKET + a.bucket, plus_count, a.count);
	if (why != ACCEPTED)
		return why;
	/* A death here leaves the observation counted and out of the sum. */
	FAILPOINT("observe/before-sum");
	finish_in_record(segment_of(s->family), s->record, CELL_SUM, float_plus, a.amount);
	return ACCEPTED;
}

/* Makes an update, in the overflow series if its own has no room, and counts any refusal. */
static enum reason update_or_overflow(struct series *s, enum reason (*try)(struct series *, struct addition), struct addition a)
{
	struct family *f = s->family;
	enum reason why = try(s, a);
	if (why == ACCEPTED)
		return why;
	if ((why == SEGMENT_FULL || why == MAX_SERIES) && try(f->overflow, a) == ACCEPTED) {
		/* A death here leaves the overflow series off the page until its next update. */
		mark_written(f->overflow);
	}
	return refuse(f, why);
}

enum reason add_count(struct series *s, double step)
{
	return step >= 0 ? update_or_overflow(s, try_count, (struct addition){.amount = step}) : refuse(s->family, BAD_VALUE);
}

static enum reason add_to_bucket_and_sum(struct series *s, size_t bucket, uint32_t count, double sum)
{
	if (isnan(sum) || bucket > s->family->definition.bound_count)
		return refuse(s->family, BAD_VALUE);
	return update_or_overflow(s, try_observe, (struct addition){sum, bucket, count});
}

enum reason add_observations(struct series *s, size_t bucket, uint32_t count, double sum)
{
	enum reason why = add_to_bucket_and_sum(s, bucket, count, sum);
	if (count > 0 && why == ACCEPTED)
		leave_out_of_window(s);
	else if (count > 0 && (why == SEGMENT_FULL || why == MAX_SERIES))
		leave_out_of_window(s->family->overflow);
	return why;
}

enum reason observe(struct series *s, double value)
{
	struct family *f = s->family;
	enum reason why = add_to_bucket_and_sum(s, isnan(value) ? 0 : bucket_of(f->buckets, value), 1, value);
	if (why == SEGMENT_FULL || why == MAX_SERIES)
		(void)count_in_window(f->overflow, value); /* the refusal is counted already */
	return why != ACCEPTED || count_in_window(s, value) ? why : refuse(f, SEGMENT_FULL);
}
