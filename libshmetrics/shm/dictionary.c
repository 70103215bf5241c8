#include <stdlib.h>

#include "shm.h"

static bool has_key(const struct segment *s, const struct head *head, const void *key)
{
	return seg_has_key(s, head->block, *(const text *)key);
}

/* Finds the key's record if it is alive, and the link for which that holds. */
static error_code find(const struct segment *s, uint32_t bucket, text key, record *r, uint64_t *seen)
{
	/* Newer records stand first, so the first with the key decides, dead or not. */
	error_code err = seg_search(s, bucket, has_key, &key, r, seen);
	return !err && !seg_alive(s, *r) ? ERR_GONE : err;
}

error_code seg_lookup(const struct segment *s, text key, record *r)
{
	uint64_t seen;
	error_code err = find(s, seg_bucket_of(s, key), key, r, &seen);
	if (err)
		*r = (record){0};
	return err;
}

/*
 * Puts a new record at the head of a chain. seen is the chain's link from a moment
 * when it lacked the key. If another process adds the key first, found is that record.
 */
static error_code link_record(struct segment *s, uint32_t bucket, uint64_t seen, text key, const struct spec *spec, record *found, bool *created)
{
	record r = {.cells = (uint16_t)spec->cells, .detail = (uint16_t)key.len, .incarnation = new_incarnation()};
	struct span room;
	error_code err = seg_fill_hole_at(s, seg_bucket_at(s, bucket), spec->priority);
	if (!err)
		err = seg_allocate(s, record_span(r).length, spec, &room);
	if (err)
		return err;
	r.at = room.first;
	seg_fill(s, r, PHASE_NEW, r.incarnation, spec);
	for (size_t i = 0; i < words_for(key.len); i++)
		store_unlinked(&s->words[record_key_at(r) + i], first_word(text_after(key, i * WORD_SIZE)));
	for (;;) {
		store_unlinked(&s->words[r.at + BLOCK_SHAPE], shape_with_next(new_shape(r.detail, r.cells), link_head(seen)));
		/* A death here leaves the block unreachable; the sweeper frees it. */
		FAILPOINT("insert/before-link");
		if (compare_and_swap(&s->words[seg_bucket_at(s, bucket)], seen, link_with_head(seen, r.at))) {
			FAILPOINT("insert/before-release");
			seg_clear_pending_alloc(s);
			*found = r;
			*created = true;
			return ERR_NONE;
		}
		err = find(s, bucket, key, found, &seen);
		if (err != ERR_GONE) {
			s->spare = room;
			return err;
		}
	}
}

error_code seg_insert(struct segment *s, text key, const struct spec *spec, record *r, bool *created)
{
	uint32_t bucket = seg_bucket_of(s, key);
	uint64_t seen;
	*created = false;
	error_code err = find(s, bucket, key, r, &seen);
	if (err == ERR_GONE)
		err = link_record(s, bucket, seen, key, spec, r, created);
	if (err)
		return err;
	/* A death here leaves the record new. Whoever finds it next publishes it. */
	FAILPOINT("insert/linked");
	seg_publish(s, *r, bucket);
	return ERR_NONE;
}

bool seg_touch(struct segment *s, record r)
{
	while (seg_alive(s, r)) {
		uint64_t state = seg_state(s, r);
		if (state == (r.incarnation | PHASE_LIVE))
			return true;
		if (state == (r.incarnation | PHASE_IDLE)) {
			FAILPOINT("touch/before-clear");
			seg_set_phase(s, r, PHASE_IDLE, PHASE_LIVE);
		} else {
			/* Its creator died halfway. seg_publish checks that the record is still there. */
			seg_publish(s, r, seg_bucket_of_record(s, r));
		}
	}
	return false;
}

/* Deletes a record if it is in the given phase, and gives the new delete_count. */
static bool mark_dead(struct segment *s, record r, uint64_t from, uint64_t *deletes)
{
	uint32_t bucket = seg_bucket_of_record(s, r);
	FAILPOINT("delete/before-kill");
	if (!seg_set_phase(s, r, from, PHASE_DEAD))
		return false;
	/* A death here leaves the deletion out of the ring. Readers see the dead state all the same. */
	FAILPOINT("delete/before-log");
	*deletes = seg_log_deletion(s, bucket);
	return true;
}

bool seg_delete(struct segment *s, record r)
{
	for (uint64_t deletes; seg_touch(s, r);) {
		if (!mark_dead(s, r, PHASE_LIVE, &deletes))
			continue;
		/* Otherwise a loop of insertions and deletions would fill the segment between two sweeps. */
		if (deletes % RECLAIM_EVERY == 0)
			seg_reclaim(s);
		return true;
	}
	return false;
}

bool seg_delete_if(struct segment *s, record r, record_test *is_due, void *context)
{
	if (!seg_touch(s, r) || !seg_set_phase(s, r, PHASE_LIVE, PHASE_IDLE))
		return false;
	/* A death here leaves an idle mark, as a sweep does. */
	FAILPOINT("delete/marked");
	uint64_t deletes;
	if (is_due(context, r))
		return mark_dead(s, r, PHASE_IDLE, &deletes);
	seg_touch(s, r);
	return false;
}

void seg_cancel_expiry(struct segment *s, uint64_t key_start)
{
	uint64_t named = load(&s->words[H_EXPIRING]);
	if (named == 0)
		return;
	struct records chain = {0};
	seg_live_members(s, (uint32_t)(named - 1), &chain);
	for (size_t i = 0; i < chain.len; i++) {
		if (seg_key_start(s, chain.items[i]) == key_start)
			seg_touch(s, chain.items[i]);
	}
	free(chain.items);
}

uint64_t seg_stamp(struct segment *s, uint64_t after)
{
	for (;;) {
		uint64_t last = load(&s->words[H_STAMP]);
		uint64_t now = (uint64_t)unix_micros();
		uint64_t next = MAX(MAX(last, after) + 1, now);
		if (compare_and_swap(&s->words[H_STAMP], last, next))
			return next;
	}
}
