/*
 * The bitmap has one bit for each word of the file. A block takes the lowest run
 * of free words that fits. Only the holder of the sweep lock clears bits.
 */

#include "shm.h"

enum { EXACT_WORDS = 64 }; /* blocks up to here have their exact size */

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

/* A cursor is generation<<32 | place. No free run of its size class starts before the place. */
static offset cursor_place(uint64_t cursor) { return (offset)cursor; }
static uint64_t cursor_moved(uint64_t cursor, offset to) { return cursor >> 32 << 32 | to; }
static uint64_t cursor_rewound(uint64_t cursor, offset to) { return cursor_moved(cursor + (UINT64_C(1) << 32), MIN(cursor_place(cursor), to)); }

/* Goes one block further back, since a run may start in the free words before the lowest one. */
void seg_rewind_cursors(struct segment *s, offset lowest_freed)
{
	for (offset words = 1; words <= MAX_BLOCK_WORDS; words = class_of(words).words + 1) {
		struct size_class class = class_of(words);
		uint64_t *hint = &s->words[H_CURSORS + class.number];
		offset to = lowest_freed - MIN(lowest_freed, class.words);
		uint64_t seen = load(hint);
		while (!compare_and_swap(hint, seen, cursor_rewound(seen, to)))
			seen = load(hint);
	}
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
		words += __builtin_popcountll(load(seg_bitmap(s, word)) & mask);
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

static offset trailing_zeros(uint64_t word) { return word == 0 ? 64 : (offset)__builtin_ctzll(word); }

/* Looks for size free words. Failing, it leaves in run where it gave up. */
static bool find_run(const struct segment *s, offset from, offset end, offset size, struct span *run)
{
	*run = (struct span){MIN(from, span_end(s->layout.heap)), size};
	for (offset at = run->first; span_end(*run) <= end;) {
		uint64_t word = load(seg_bitmap(s, at / 64)) >> at % 64;
		offset free_words = MIN(trailing_zeros(word), 64 - at % 64);
		at += free_words;
		if (at >= span_end(*run))
			return true;
		if (word != 0) {
			at += trailing_zeros(~(word >> free_words));
			run->first = at;
		}
	}
	return false;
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

/* Sets a run's bits. If another worker takes some first, those set so far are a leak for the sweeper to free. */
static bool claim(struct segment *s, struct span run)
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

static bool allocate_before(struct segment *s, offset end, offset words, struct span *run)
{
	struct size_class class = class_of(words);
	if (s->spare.length == class.words && span_end(s->spare) <= end) {
		*run = s->spare;
		s->spare = (struct span){0};
		return true;
	}
	uint64_t *hint = &s->words[H_CURSORS + class.number];
	for (;;) {
		uint64_t seen = load(hint);
		if (!find_run(s, MAX(cursor_place(seen), s->layout.heap.first), end, class.words, run)) {
			if (run->first != cursor_place(seen))
				compare_and_swap(hint, seen, cursor_moved(seen, run->first));
			return false;
		}
		if (claim(s, *run)) {
			compare_and_swap(hint, seen, cursor_moved(seen, span_end(*run)));
			return true;
		}
	}
}

error_code seg_allocate(struct segment *s, offset words, const struct spec *spec, struct span *run)
{
	for (bool reclaimed = false;;) {
		offset end = seg_paged_end(s);
		if (allocate_before(s, limit_for(s, end, spec), words, run))
			return ERR_NONE;
		if (!reclaimed && seg_reclaim(s))
			reclaimed = true;
		else if (!seg_grow(s, end))
			return ERR_FULL;
	}
}
