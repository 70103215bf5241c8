/* Commands that drive the allocator with plain records, which belong to no family. Each deletes its records at the end. */

#include <inttypes.h>
#include <stdlib.h>

#include "actor.h"

static struct segment *segment(void) { return &worker_of(registry)->seg; }

/* The same numbers in every run. */
static size_t random_below(size_t limit)
{
	static uint64_t draws;
	draws++;
	return (size_t)(hash_sum((struct hash_key){0}, (text){(const char *)&draws, sizeof draws}) % limit);
}

/* The block has BLOCK_CELLS + cells + 2 words. */
static bool insert(struct records *live, size_t cells)
{
	static uint64_t key[2] = {UINT64_MAX, 0};
	key[1]++;
	record r;
	bool created;
	return !seg_insert(segment(), (text){(const char *)key, sizeof key}, &(struct spec){.cells = cells}, &r, &created) && records_append(live, r);
}

static void delete_at_random(struct records *live)
{
	if (live->len == 0)
		abort();
	size_t victim = random_below(live->len);
	seg_delete(segment(), live->items[victim]);
	live->items[victim] = live->items[--live->len];
}

static void delete_all(struct records *live)
{
	while (live->len > 0)
		delete_at_random(live);
	free(live->items);
}

/* Looks at each bit outside the reserve, and ignores the cursors. */
static bool any_run_fits(size_t cells)
{
	const struct segment *s = segment();
	offset size = class_of((offset)(BLOCK_CELLS + cells + 2)).words;
	offset end = seg_paged_end(s);
	end -= (end - s->layout.heap.first) / 32;
	offset run = 0;
	for (offset at = s->layout.heap.first; at < end && run < size; at++)
		run = *seg_bitmap(s, at / 64) >> at % 64 & 1 ? 0 : run + 1;
	return run == size;
}

/* Inserts blocks of mixed sizes until so many were refused, and deletes three after each refusal. */
void run_fill_at_random(char **words)
{
	static const size_t sizes[] = {1, 2, 7, 25, 70, 300};
	struct records live = {0};
	int wrongly_refused = 0;
	enter();
	for (long refusals = strtol(words[0], NULL, 10); refusals > 0;) {
		size_t cells = sizes[random_below(LENGTH(sizes))];
		if (insert(&live, cells))
			continue;
		refusals--;
		wrongly_refused += any_run_fits(cells);
		for (int i = 0; i < 3; i++)
			delete_at_random(&live);
	}
	delete_all(&live);
	leave();
	answer("wrongly_refused=%d", wrongly_refused);
}

/* Leaves so many small gaps among large blocks, and then replaces large blocks. It answers the mean steps of a search. */
void run_churn_among_gaps(char **words)
{
	enum { SMALL = 1, LARGE = 25, GAPS_PER_LARGE = 8, ROUNDS = 4000 };
	struct records kept = {0};
	struct records gaps = {0};
	struct records large = {0};
	enter();
	for (long i = strtol(words[0], NULL, 10); i > 0; i--) {
		if (!insert(&gaps, SMALL) || !insert(&kept, SMALL) || (i % GAPS_PER_LARGE == 0 && !insert(&large, LARGE)))
			abort();
	}
	delete_all(&gaps);
	uint64_t before = search_steps;
	for (int i = 0; i < ROUNDS; i++) {
		delete_at_random(&large);
		if (i % 4 == 0)
			seg_reclaim(segment()); /* as other workers and the sweeper would */
		if (!insert(&large, LARGE))
			abort();
	}
	answer("%" PRIu64, (search_steps - before) / ROUNDS);
	delete_all(&kept);
	delete_all(&large);
	leave();
}
