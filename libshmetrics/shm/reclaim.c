#include "shm.h"

/* Frees a bounded number of the records whose deletions the ring remembers, and returns how many. */
static size_t free_recent(struct freer *f)
{
	struct segment *s = f->seg;
	struct counts c = seg_counts(s);
	uint64_t end = c.keys + c.deletes;
	uint64_t reclaimed = load(&s->words[H_RECLAIMED_CHANGES]);
	uint64_t oldest = end - MIN(end, s->layout.ring.length);
	uint64_t n = MAX(reclaimed, oldest);
	uint64_t stop = MIN(end, n + RECLAIM_CHANGES);
	size_t records = 0;
	size_t members = 0;
	for (; n < stop && records < RECLAIM_RECORDS && members < RECLAIM_MEMBERS; n++) {
		uint32_t bucket;
		bool deleted;
		if (!seg_change(s, n, &bucket, &deleted) || !deleted)
			continue;
		error_code damage = seg_members(s, bucket, &f->chain);
		members += f->chain.len;
		if (!damage)
			records += freer_free_dead(f, bucket);
	}
	store(&s->words[H_RECLAIMED_CHANGES], n);
	if (n >= end)
		store(&s->words[H_RECLAIMED_DELETES], c.deletes);
	return records;
}

bool seg_reclaim(struct segment *s)
{
	if (load(&s->words[H_DELETE_COUNT]) == load(&s->words[H_RECLAIMED_DELETES]))
		return false; /* spares a full segment the system calls */
	struct freer f;
	if (!freer_begin(&f, s))
		return false;
	size_t freed = free_recent(&f);
	freer_end(&f);
	return freed > 0;
}
