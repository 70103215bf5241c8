/* A worker drops the decrement whose increment a deletion has taken. Otherwise the new series would stay at -1. */

#include <math.h>
#include <stdlib.h>

#include "writer.h"

double plus_without_remainder(double total, double step)
{
	double sum = total + step;
	return fabs(sum) > 1e-9 * fabs(step) || isinf(sum) ? sum : 0;
}

/* Two orders of labels share their holdings, and must not share a key. */
uint64_t key_hash(const struct family *f, text values) { return hash_sum(f->worker->key_seed, values) ^ f->definition.id; }

static void set_has_lost(struct holding *h, bool has_lost) { __atomic_store_n(&h->has_lost, has_lost, __ATOMIC_SEQ_CST); }

bool holding_alive(const struct worker *w, const struct holding *h) { return is_current(w, h->attachment) && seg_alive(&w->seg, h->record); }

static void forget(struct holding *h)
{
	set_has_lost(h, false);
	store(&h->net, 0);
}

void holding_lose(struct holding *h)
{
	h->attachment = 0;
	h->kept = 0;
	h->has_written = false;
	store(&h->base, 0);
	if (holding_net(h) > 0)
		set_has_lost(h, true);
	else if (holding_net(h) != 0)
		forget(h);
}

void holding_enter(struct holding *h, uint64_t attachment, record r)
{
	if (h->attachment != 0 && (h->attachment != attachment || !record_equal(h->record, r)))
		holding_lose(h);
	h->is_moving = false;
	h->attachment = attachment;
	h->record = r;
}

/* Reports whether a fall may be the second half of a pair whose first half was deleted. */
static bool may_end_a_pair(const struct family *f, const struct holding *h, double step)
{
	if (plus_without_remainder(holding_net(h), step) < 0)
		return false; /* it exceeds all that the worker has added */
	/* A worker that deletes may go on to recompute the gauge, from rises and falls of any size. */
	if (f->gauge->has_deleted && step != -1 && plus_without_remainder(holding_net(h) - h->kept, step) != 0)
		return false;
	/* In a level, such as a queue's length, other workers have taken back this one's rises. */
	struct extension level = {0};
	uint64_t seen;
	if (is_current(f->worker, f->attachment))
		(void)seg_find_extension(segment_of(f), f->record, KIND_LEVEL, 0, &level, &seen);
	return level.block.at == 0;
}

double unpaired(const struct family *f, const struct holding *h, double step)
{
	return h->has_lost && step < 0 && may_end_a_pair(f, h, step) ? MAX(step, 0 - h->kept) : step; /* never -0 */
}

void mark_if_level(struct family *f, struct holding *h, double step)
{
	if (!(step < 0) || h->is_level || plus_without_remainder(holding_net(h), step) >= 0 || live_record(f))
		return;
	struct extension level;
	bool created;
	/* A death here leaves the family unmarked, and the step not made. */
	(void)seg_extend(segment_of(f), f->record, KIND_LEVEL, 0, &(struct spec){.priority = ESSENTIAL}, &level, &created);
	__atomic_store_n(&h->is_level, true, __ATOMIC_SEQ_CST);
}

void holding_note_locked(struct holding *h, double step, double part)
{
	holding_note(h, step);
	h->kept += part;
	if (h->has_lost && (h->kept < 0 || plus_without_remainder(holding_net(h), -h->kept) <= 0)) {
		holding_note(h, h->kept - holding_net(h));
		set_has_lost(h, false);
	}
}

/* Programs set zero to declare a series, so the second halves of lost steps may still come after that. */
void holding_note_set(struct holding *h, double value)
{
	if (value == 0 && h->has_lost) {
		holding_note(h, -h->kept);
		h->kept = 0;
	} else {
		forget(h);
	}
}

static struct holding **place_of(const struct holdings *all, uint64_t key)
{
	size_t i = key & (all->capacity - 1);
	while (all->by_key[i] && all->by_key[i]->key != key)
		i = (i + 1) & (all->capacity - 1);
	return &all->by_key[i];
}

struct holding *find_holding(const struct family *f, uint64_t key)
{
	const struct holdings *all = &f->gauge->holdings;
	return all->capacity > 0 ? *place_of(all, key) : NULL;
}

/* Frees the holdings of deleted series, except for up to MAX_TRACKED_KEYS with lost steps. It leaves the table half empty. */
static bool prune(const struct worker *w, struct holdings *all)
{
	struct holdings pruned = {.capacity = 8};
	while (pruned.capacity < 2 * all->len)
		pruned.capacity *= 2;
	pruned.by_key = calloc(pruned.capacity, sizeof(struct holding *));
	if (!pruned.by_key)
		return false;
	size_t lost = 0;
	for (size_t i = 0; i < all->capacity; i++) {
		struct holding *h = all->by_key[i];
		if (!h)
			continue;
		bool in_use = __atomic_load_n(&h->handles, __ATOMIC_ACQUIRE) > 0 || h->is_moving || holding_alive(w, h);
		if (in_use || (holding_net(h) > 0 && lost++ < MAX_TRACKED_KEYS)) {
			*place_of(&pruned, h->key) = h;
			pruned.len++;
		} else {
			free(h);
		}
	}
	free(all->by_key);
	*all = pruned;
	return true;
}

struct holding *add_holding(struct family *f, uint64_t key)
{
	struct holdings *all = &f->gauge->holdings;
	struct holding *h = find_holding(f, key);
	if (h)
		return h;
	if (4 * all->len >= 3 * all->capacity) {
		/* The first pruning sizes the table for all that was there, and the second for what is left. */
		bool pruned = prune(f->worker, all);
		if (!pruned || (8 * all->len < all->capacity && !prune(f->worker, all)))
			return NULL;
	}
	h = calloc(1, sizeof *h);
	if (!h)
		return NULL;
	h->key = key;
	*place_of(all, key) = h;
	all->len++;
	return h;
}

void holding_clear(struct holding *h) { *h = (struct holding){.key = h->key, .handles = h->handles}; }
