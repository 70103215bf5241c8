/*
 * An increment may find no room, and its decrement find some. Left alone, that would leave 1 in
 * the overflow series and -1 in the other. So when a series does get room, its earlier steps move with it.
 */

#include <math.h>
#include <stdlib.h>

#include "writer.h"

static uint64_t hash_of(text values) { return hash_sum(process->seed, values); }

static struct step *place_of(const struct overflowed_steps *o, uint64_t hash)
{
	size_t i = hash & (o->capacity - 1);
	while (o->by_key[i].total != 0 && o->by_key[i].hash != hash)
		i = (i + 1) & (o->capacity - 1);
	return &o->by_key[i];
}

double steps_of(const struct overflowed_steps *o, text values) { return o->len > 0 ? place_of(o, hash_of(values))->total : 0; }

static bool make_place(struct overflowed_steps *o)
{
	if (2 * o->len < o->capacity)
		return true;
	struct overflowed_steps grown = *o;
	grown.capacity = MAX(2 * o->capacity, 8);
	grown.by_key = o->len < MAX_TRACKED_KEYS ? calloc(grown.capacity, sizeof *grown.by_key) : NULL;
	if (!grown.by_key)
		return false;
	for (size_t i = 0; i < o->capacity; i++) {
		if (o->by_key[i].total != 0)
			*place_of(&grown, o->by_key[i].hash) = o->by_key[i];
	}
	free(o->by_key);
	*o = grown;
	return true;
}

/* The entries after an emptied place are put in again, or a search would stop short of them. */
static void close_gap(struct overflowed_steps *o, const struct step *emptied)
{
	size_t mask = o->capacity - 1;
	for (size_t i = (size_t)(emptied - o->by_key + 1) & mask; o->by_key[i].total != 0; i = (i + 1) & mask) {
		struct step moved = o->by_key[i];
		o->by_key[i].total = 0;
		*place_of(o, moved.hash) = moved;
	}
}

/* Takes what is only a rounding error for zero. NaN too, which no later step could cancel. */
static double plus_without_remainder(double total, double step)
{
	double sum = total + step;
	return fabs(sum) > 1e-9 * fabs(step) || isinf(sum) ? sum : 0;
}

static void steps_add(struct overflowed_steps *o, text values, double step)
{
	bool tracked = steps_of(o, values) != 0;
	if (!tracked && (o->untracked != 0 || !make_place(o))) {
		o->untracked = plus_without_remainder(o->untracked, step);
		return;
	}
	uint64_t hash = hash_of(values);
	struct step *place = place_of(o, hash);
	*place = (struct step){hash, plus_without_remainder(place->total, step)};
	if (!tracked && place->total != 0)
		o->len++;
	if (tracked && place->total == 0) {
		o->len--;
		close_gap(o, place);
	}
}

void steps_forget(struct overflowed_steps *o)
{
	free(o->by_key);
	*o = (struct overflowed_steps){0};
}

/* Starts over if the overflow series is gone, and the steps with it. */
void steps_forget_if_deleted(struct overflowed_steps *o, const struct segment *s)
{
	if (o->record.at != 0 && !seg_alive(s, o->record))
		steps_forget(o);
}

void add_to_overflow(struct family *f, text values, double step)
{
	struct overflowed_steps *steps = &f->gauge->overflowed;
	steps_add(steps, values, step);
	steps->unwritten += step;
	flush_overflowed_steps(f);
	/* Adding fractions and taking them away again can leave a remainder. */
	if (f->definition.mode != SHMETRICS_SHARED && steps->len == 0 && steps->untracked == 0)
		(void)write_own_gauge(f->overflow, (struct gauge_update){0, true});
}

/* Gives the overflow series what it lacks, if there is room for that. */
void flush_overflowed_steps(struct family *f)
{
	struct overflowed_steps *steps = &f->gauge->overflowed;
	if (write_own_gauge(f->overflow, (struct gauge_update){steps->unwritten, false}) != ACCEPTED)
		return;
	steps->unwritten = 0;
	steps->record = f->overflow->record;
	/* A death here leaves the overflow series off the page until its next update. */
	mark_written(f->overflow);
}
