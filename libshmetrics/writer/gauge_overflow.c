/*
 * An increment may find no room, and its decrement find some. Left alone, that would leave 1 in
 * the overflow series and -1 in the other. So when a series does get room, its earlier steps move with it.
 */

#include <stdlib.h>

#include "writer.h"

static struct step *place_of(const struct overflowed_steps *o, uint64_t hash)
{
	size_t i = hash & (o->capacity - 1);
	while (o->by_key[i].total != 0 && o->by_key[i].hash != hash)
		i = (i + 1) & (o->capacity - 1);
	return &o->by_key[i];
}

double steps_of(const struct family *f, text values)
{
	const struct overflowed_steps *o = &f->gauge->overflowed;
	return o->len > 0 ? place_of(o, key_hash(f, values))->total : 0;
}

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

static void steps_add(struct family *f, text values, double step)
{
	struct overflowed_steps *o = &f->gauge->overflowed;
	bool tracked = steps_of(f, values) != 0;
	if (!tracked && (o->untracked != 0 || !make_place(o))) {
		o->untracked = plus_without_remainder(o->untracked, step);
		return;
	}
	uint64_t hash = key_hash(f, values);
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

static void lose_steps(struct family *f, uint64_t key, double total)
{
	struct holding *h = add_holding(f, key);
	if (!h)
		return;
	__atomic_store_n(&h->has_steps, true, __ATOMIC_SEQ_CST);
	holding_note(h, total);
	holding_lose(h);
}

void notice_deleted_overflow(struct family *f, const struct segment *s)
{
	record overflow = f->gauge->overflowed.record;
	if (overflow.at != 0 && !seg_alive(s, overflow))
		lose_overflowed_steps(f);
}

void lose_overflowed_steps(struct family *f)
{
	struct overflowed_steps *o = &f->gauge->overflowed;
	for (size_t i = 0; i < o->capacity; i++) {
		if (o->by_key[i].total != 0)
			lose_steps(f, o->by_key[i].hash, o->by_key[i].total);
	}
	steps_forget(o);
}

void withdraw_overflowed_steps(struct family *f, text values)
{
	notice_deleted_overflow(f, segment_of(f));
	double total = steps_of(f, values);
	if (total == 0)
		return;
	add_to_overflow(f, values, -total);
	lose_steps(f, key_hash(f, values), total);
}

void overflow_step(struct series *s, struct gauge_update u, double earlier)
{
	struct family *f = s->family;
	struct holding *h = find_holding(f, key_hash(f, series_values(s)));
	if (h && h->attachment != 0 && !holding_alive(f->worker, h))
		holding_lose(h);
	double step = u.value;
	if (h && u.is_carried) {
		holding_note_locked(h, -step, 0); /* it is noted again when it leaves the overflow series */
	} else if (h && earlier + step < 0) {
		double dropped = earlier + step - unpaired(f, h, earlier + step);
		holding_note_locked(h, dropped, 0);
		step -= dropped;
	}
	if (step != 0 || u.value == 0)
		add_to_overflow(f, series_values(s), step);
}

void add_to_overflow(struct family *f, text values, double step)
{
	struct overflowed_steps *steps = &f->gauge->overflowed;
	steps_add(f, values, step);
	steps->unwritten += step;
	flush_overflowed_steps(f);
	/* Adding fractions and taking them away again can leave a remainder. */
	if (f->definition.mode != SHARED && steps->len == 0 && steps->untracked == 0)
		(void)write_own_gauge(f->overflow, (struct gauge_update){.is_set = true});
}

/* Gives the overflow series what it lacks, if there is room for that. */
void flush_overflowed_steps(struct family *f)
{
	struct overflowed_steps *steps = &f->gauge->overflowed;
	if (write_own_gauge(f->overflow, (struct gauge_update){.value = steps->unwritten}) != ACCEPTED)
		return;
	steps->unwritten = 0;
	steps->record = f->overflow->record;
	/* A death here leaves the overflow series off the page until its next update. */
	mark_written(f->overflow);
}
