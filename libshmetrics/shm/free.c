/*
 * Unlinking and freeing deleted records. The sweep lock is never taken away, so a
 * freer that was stopped finds its chains as it left them, but for new heads.
 */

#include <stdlib.h>

#include "shm.h"

/* Remembers a run for rewind_cursors. */
static void note_free_run(struct freer *f, struct span run)
{
	struct size_class class = class_of(MIN(run.length, MAX_BLOCK_WORDS));
	offset *lowest = &f->lowest[class.words > run.length ? class.number - 1 : class.number];
	if (*lowest == 0 || run.first < *lowest)
		*lowest = run.first;
}

/*
 * Moves each size class's cursor back to the lowest new run that fits it. The classes that none fits are
 * left alone, or freeing small blocks would send the search for large ones through the whole heap again.
 */
static void rewind_cursors(const struct freer *f)
{
	offset to = 0;
	for (int class = SIZE_CLASSES - 1; class >= 0; class--) {
		offset lowest = f->lowest[class];
		if (to == 0 || (lowest != 0 && lowest < to))
			to = lowest;
		if (to == 0)
			continue;
		uint64_t *hint = &f->seg->words[H_CURSORS + class];
		uint64_t seen = load(hint);
		while (!compare_and_swap(hint, seen, cursor_rewound(seen, to)))
			seen = load(hint);
	}
}

bool freer_begin(struct freer *f, struct segment *s)
{
	int fd = seg_reopen(s);
	if (fd < 0)
		return false;
	if (try_lock(fd, LOCK_SWEEP) != 1) {
		unlock_and_close(fd);
		return false;
	}
	/* A freer that died at work may have freed a block without rewinding the cursors. */
	bool died = __atomic_exchange_n(&s->words[H_SWEEPING], 1, __ATOMIC_SEQ_CST) != 0;
	*f = (struct freer){.seg = s, .lock_fd = fd, .predecessor_died = died};
	if (died)
		note_free_run(f, s->layout.heap);
	return true;
}

void freer_end(struct freer *f)
{
	FAILPOINT("sweep/before-rewind");
	rewind_cursors(f);
	/* Only a whole sweep makes up for a freer that died. */
	if (!f->predecessor_died)
		store(&f->seg->words[H_SWEEPING], 0);
	unlock_and_close(f->lock_fd);
	free(f->chain.items);
	free(f->extensions.items);
}

/* Sends every walker of a list back to its head. */
static void raise_version(uint64_t *link)
{
	uint64_t seen = load(link);
	while (!compare_and_swap(link, seen, link_with_next_version(seen)))
		seen = load(link);
}

/*
 * Takes a record out of its chain, and returns false for damage. after is a member
 * that stands before it, or zero. It becomes the one that stood just before, or zero.
 */
static bool unlink_record(struct segment *s, uint64_t *link, offset *after, offset victim)
{
	offset next = shape_next(load(&s->words[victim + BLOCK_SHAPE]));
	while (*after == 0) {
		FAILPOINT("sweep/before-unlink");
		uint64_t seen = load(link);
		if (link_head(seen) == 0)
			return false;
		if (link_head(seen) != victim)
			*after = link_head(seen);
		else if (compare_and_swap(link, seen, link_with_next_version(link_with_head(seen, next))))
			return true;
	}
	struct cycle_guard guard = {0};
	for (struct head head;; *after = head.next) {
		if (!seg_block_at(s, *after, &head) || !cycle_guard_visit(&guard, *after))
			return false;
		if (head.next == victim)
			break;
	}
	uint64_t *shape = &s->words[*after + BLOCK_SHAPE];
	store(shape, shape_with_next(load(shape), next));
	/* A death here leaks the block. The next sweep raises every list's version before it frees leaks. */
	FAILPOINT("sweep/before-bump");
	raise_version(link);
	return true;
}

/* Zeroes a block that no list holds, and offers it again. */
static void free_block(struct freer *f, struct span block)
{
	for (offset at = block.first; at < span_end(block); at++) {
		/* A death from here on leaks what is still marked in the bitmap. */
		FAILPOINT("sweep/zeroing");
		store(&f->seg->words[at], 0);
	}
	struct span rest = block;
	offset word;
	uint64_t mask;
	while (next_mask(&rest, &word, &mask)) {
		FAILPOINT("sweep/before-free");
		__atomic_fetch_and(seg_bitmap(f->seg, word), ~mask, __ATOMIC_SEQ_CST);
	}
	note_free_run(f, seg_free_run_around(f->seg, block));
}

size_t freer_free_dead(struct freer *f, uint32_t bucket)
{
	size_t freed = 0;
	offset after = 0;
	for (size_t i = 0; i < f->chain.len; i++) {
		record r = f->chain.items[i];
		if (seg_state(f->seg, r) != (r.incarnation | PHASE_DEAD)) {
			after = r.at;
			continue;
		}
		if (!unlink_record(f->seg, &f->seg->words[seg_bucket_at(f->seg, bucket)], &after, r.at))
			break;
		uint64_t seen;
		(void)seg_list_extensions(f->seg, r, &f->extensions, &seen); /* those of a damaged list are left as leaks */
		free_block(f, record_span(r));
		for (size_t e = 0; e < f->extensions.len; e++)
			free_block(f, extension_span(f->extensions.items[e]));
		freed++;
	}
	return freed;
}
