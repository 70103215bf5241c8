/*
 * Change n is written when key_count + delete_count is n, in three steps:
 *
 *  1. its entry is swapped into the ring;
 *  2. the record that it adds, if any, goes from new to live;
 *  3. one of the two counts goes up.
 *
 * Whoever finds the first step done does the others, so nobody waits.
 */

#include "shm.h"

static uint64_t addition(uint32_t bucket, record r) { return r.incarnation >> 52 << HINT_SHIFT | bucket; }
static uint32_t change_bucket(uint64_t change) { return (uint32_t)change & ((1U << HINT_SHIFT) - 1); }
static bool change_deleted(uint64_t change) { return (change & CHANGE_DELETED) != 0; }
static uint64_t change_lap(uint64_t change) { return change >> LAP_SHIFT << LAP_SHIFT; }

static uint64_t *entry_place(const struct segment *s, uint64_t n)
{
	return &s->words[s->layout.ring.first + (n & (s->layout.ring.length - 1))];
}

static uint64_t entry_lap(const struct segment *s, uint64_t n) { return ((n >> __builtin_ctz(s->layout.ring.length)) + 1) << LAP_SHIFT; }

struct counts seg_counts(const struct segment *s)
{
	struct counts c = {0};
	for (int i = 0; i < MAX_RESTARTS; i++) {
		c.keys = load(&s->words[H_KEY_COUNT]);
		c.deletes = load(&s->words[H_DELETE_COUNT]);
		if (load(&s->words[H_KEY_COUNT]) == c.keys)
			break;
	}
	return c;
}

bool seg_change(const struct segment *s, uint64_t n, uint32_t *bucket, bool *deleted)
{
	uint64_t change = load(entry_place(s, n));
	*bucket = change_bucket(change);
	*deleted = change_deleted(change);
	return change_lap(change) == entry_lap(s, n) && *bucket < s->layout.buckets.length;
}

static bool is_new(const struct segment *s, record r) { return seg_state(s, r) == (r.incarnation | PHASE_NEW); }

static bool is_next(const struct segment *s, uint64_t n)
{
	struct counts c = seg_counts(s);
	return c.keys + c.deletes == n;
}

static bool is_added_by(const struct segment *s, const struct head *head, const void *wanted)
{
	(void)s;
	uint64_t change = *(const uint64_t *)wanted;
	return state_phase(head->state) == PHASE_NEW && (change_lap(change) | addition(change_bucket(change), head->block)) == change;
}

/* Does the second step for another process. */
static void finish_addition(struct segment *s, uint64_t change, uint64_t n)
{
	if (change_deleted(change) || change_bucket(change) >= s->layout.buckets.length)
		return;
	record r;
	uint64_t seen;
	(void)seg_search(s, change_bucket(change), is_added_by, &change, &r, &seen);
	if (r.at != 0 && is_next(s, n))
		seg_set_phase(s, r, PHASE_NEW, PHASE_LIVE);
}

static uint64_t count(struct segment *s, uint64_t change, struct counts c)
{
	if (change_deleted(change)) {
		compare_and_swap(&s->words[H_DELETE_COUNT], c.deletes, c.deletes + 1);
		return c.deletes + 1;
	}
	compare_and_swap(&s->words[H_KEY_COUNT], c.keys, c.keys + 1);
	return c.deletes;
}

/* Appends a change, and returns delete_count after it. */
static uint64_t log_change(struct segment *s, uint64_t change, record added)
{
	for (;;) {
		struct counts c = seg_counts(s);
		uint64_t n = c.keys + c.deletes;
		uint64_t old = load(entry_place(s, n));
		if (!is_next(s, n))
			continue; /* old may be from a later lap */
		if (change_lap(old) == entry_lap(s, n)) {
			finish_addition(s, old, n);
			count(s, old, c);
			continue;
		}
		if (!change_deleted(change) && !is_new(s, added))
			return c.deletes;
		FAILPOINT("log/before-entry");
		if (!compare_and_swap(entry_place(s, n), old, entry_lap(s, n) | change))
			continue;
		/* A death from here on leaves the rest to the next process that logs. */
		FAILPOINT("log/before-live");
		if (!change_deleted(change))
			seg_set_phase(s, added, PHASE_NEW, PHASE_LIVE);
		FAILPOINT("log/before-count");
		return count(s, change, c);
	}
}

/* Logs a record and makes it live, unless that has been done. */
void seg_publish(struct segment *s, record r, uint32_t bucket)
{
	if (is_new(s, r))
		log_change(s, addition(bucket, r), r);
}

uint64_t seg_log_deletion(struct segment *s, uint32_t bucket) { return log_change(s, CHANGE_DELETED | bucket, (record){0}); }
