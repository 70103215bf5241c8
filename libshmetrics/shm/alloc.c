/*
 * The bitmap has one bit for each word of the file. A block takes the lowest run
 * of free words that fits. Only the holder of the sweep lock clears bits.
 */

#include "shm.h"

/* Returns where blocks of a priority must end, in a heap that ends at end. */
static offset limit(const struct segment *s, offset end, enum priority p)
{
	return p >= ESSENTIAL ? end : end - ((end - s->layout.heap.first) / 32 >> p);
}

/* Is limit, less what spec asks to leave free. */
static offset limit_for(const struct segment *s, offset end, const struct spec *spec)
{
	int64_t most = (end - s->layout.heap.first) / 8;
	int64_t asked = MAX(spec->leave_free / WORD_SIZE, 0);
	return limit(s, end, spec->priority) - (offset)MIN(asked, most);
}

struct size_class class_of(offset words)
{
	if (words <= EXACT_WORDS)
		return (struct size_class){(int)words - 1, words};
	int shift = 32 - __builtin_clz(words - 1) - 4;
	offset eighths = ((words - 1) >> shift) + 1;
	return (struct size_class){EXACT_WORDS + (shift - 3) * 8 + (int)eighths - 9, eighths << shift};
}

bool next_mask(struct span *rest, offset *word, uint64_t *mask)
{
	if (rest->length == 0)
		return false;
	offset bits = MIN(64 - rest->first % 64, rest->length);
	*word = rest->first / 64;
	*mask = UINT64_MAX >> (64 - bits) << rest->first % 64;
	rest->first += bits;
	rest->length -= bits;
	return true;
}

static int64_t used_bytes(const struct segment *s, offset from, offset to)
{
	struct span rest = {from, to - from};
	int64_t words = 0;
	offset word;
	uint64_t mask;
	while (next_mask(&rest, &word, &mask))
		words += __builtin_popcountll(load(seg_table_word(s, s->layout.bitmap.first + word)) & mask);
	return words * WORD_SIZE;
}

void seg_usage(const struct segment *s, int64_t *used, int64_t *available)
{
	offset first = s->layout.heap.first;
	offset ordinary_end = limit(s, layout_room_end(&s->layout, seg_size(s)), ORDINARY);
	int64_t ordinary = used_bytes(s, first, ordinary_end);
	*used = ordinary + used_bytes(s, ordinary_end, span_end(s->layout.heap));
	*available = (int64_t)(ordinary_end - first) * WORD_SIZE - ordinary;
}

void seg_clear_pending_alloc(struct segment *s) { store(&seg_slot(s, s->self_slot)[SLOT_PENDING_ALLOC], 0); }

static bool set_clear_bits(uint64_t *word, uint64_t mask)
{
	for (;;) {
		uint64_t old = load(word);
		if (old & mask)
			return false;
		if (compare_and_swap(word, old, old | mask))
			return true;
	}
}

bool seg_claim(struct segment *s, struct span run)
{
	s->spare = (struct span){0};
	store(&seg_slot(s, s->self_slot)[SLOT_PENDING_ALLOC], span_pack(run));
	offset word;
	uint64_t mask;
	while (next_mask(&run, &word, &mask)) {
		/* A death from here until the block is linked leaks it, and the sweeper frees it. */
		FAILPOINT("alloc/before-claim");
		if (!set_clear_bits(seg_bitmap(s, word), mask)) {
			seg_clear_pending_alloc(s);
			return false;
		}
	}
	FAILPOINT("alloc/claimed");
	return true;
}

error_code seg_allocate(struct segment *s, offset words, const struct spec *spec, struct span *run)
{
	bool reclaimed = false;
	bool thorough = false;
	for (;;) {
		offset end = seg_paged_end(s);
		enum search_result result = seg_take_run(s, words, limit_for(s, end, spec), thorough, run);
		if (result == RUN_FOUND)
			return ERR_NONE;
		if (!reclaimed && seg_reclaim(s)) {
			reclaimed = true;
			continue;
		}
		if (seg_grow(s, end))
			continue;
		if (result != SEARCH_CUT_SHORT)
			return ERR_FULL;
		thorough = true;
	}
}
