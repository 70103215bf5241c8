/* Searching the bitmap for a run of free words. */

#include "shm.h"

#ifdef SHMETRICS_FAILPOINTS
uint64_t search_steps;
#define COUNT_SEARCH_STEP() (search_steps++)
#else
#define COUNT_SEARCH_STEP() ((void)0)
#endif

static offset trailing_zeros(uint64_t word) { return word == 0 ? 64 : (offset)__builtin_ctzll(word); }
static offset leading_zeros(uint64_t word) { return word == 0 ? 64 : (offset)__builtin_clzll(word); }

/* Looks for size free words. A step is a word of the bitmap, or a gap in one. Failing, it leaves in run where it gave up. */
static enum search_result find_run(const struct segment *s, offset from, offset size, offset limit, int64_t steps, struct span *run)
{
	*run = (struct span){MIN(from, span_end(s->layout.heap)), size};
	for (offset at = run->first; span_end(*run) <= limit; steps--) {
		if (steps == 0)
			return SEARCH_CUT_SHORT;
		COUNT_SEARCH_STEP();
		uint64_t word = load(seg_bitmap(s, at / 64)) >> at % 64;
		offset free_words = MIN(trailing_zeros(word), 64 - at % 64);
		at += free_words;
		if (at >= span_end(*run))
			return RUN_FOUND;
		if (word != 0) {
			at += trailing_zeros(~(word >> free_words));
			run->first = at;
		}
	}
	return NO_RUN;
}

/* Claims the first run at or after a place. Failing, it leaves in run where it gave up. */
static enum search_result take_from(struct segment *s, offset from, offset size, offset limit, int64_t steps, struct span *run)
{
	for (;;) {
		enum search_result result = find_run(s, from, size, limit, steps, run);
		if (result != RUN_FOUND || seg_claim(s, *run))
			return result;
		from = run->first;
	}
}

/* Claims the lowest run, and moves the class's cursor as far as it has searched. */
static enum search_result take_lowest(struct segment *s, struct size_class class, offset limit, int64_t steps, struct span *run)
{
	uint64_t *hint = &s->words[H_CURSORS + class.number];
	uint64_t seen = load(hint);
	enum search_result result = take_from(s, MAX(cursor_place(seen), s->layout.heap.first), class.words, limit, steps, run);
	offset searched = result == RUN_FOUND ? span_end(*run) : run->first;
	if (searched != cursor_place(seen))
		compare_and_swap(hint, seen, cursor_moved(seen, searched));
	return result;
}

enum search_result seg_take_run(struct segment *s, offset words, offset limit, bool thorough, struct span *run)
{
	struct size_class class = class_of(words);
	if (s->spare.length == class.words && span_end(s->spare) <= limit) {
		*run = s->spare;
		s->spare = (struct span){0};
		return RUN_FOUND;
	}
	enum search_result result = take_lowest(s, class, limit, FIRST_FIT_STEPS, run);
	if (result != SEARCH_CUT_SHORT)
		return result;
	struct next_fit *next = &s->next_fits[class.number];
	if (next->at > run->first) {
		result = take_from(s, next->at, class.words, limit, UNBOUNDED, run);
		/* Another lap pays if the last one found enough. If not, the heap is nearly full for this size. */
		bool worth_a_lap = next->taken >= limit / 64 / FIRST_FIT_STEPS;
		if (result == NO_RUN && !thorough && !worth_a_lap) {
			next->at = run->first;
			return SEARCH_CUT_SHORT;
		}
	}
	if (result == NO_RUN)
		next->taken = 0;
	if (result != RUN_FOUND)
		result = take_lowest(s, class, limit, UNBOUNDED, run);
	next->at = run->first;
	next->taken++;
	return result;
}

struct span seg_free_run_around(const struct segment *s, struct span sp)
{
	struct span heap = s->layout.heap;
	offset first = sp.first;
	for (offset lowest = MAX(heap.first + MAX_BLOCK_WORDS, first) - MAX_BLOCK_WORDS; first > lowest;) {
		offset in_word = (first - 1) % 64 + 1;
		uint64_t word = load(seg_bitmap(s, (first - 1) / 64)) << (64 - in_word);
		offset free_words = MIN(leading_zeros(word), in_word);
		first -= free_words;
		if (free_words < in_word)
			break;
	}
	offset end = span_end(sp);
	for (offset highest = MIN(span_end(heap), end + MAX_BLOCK_WORDS); end < highest;) {
		offset in_word = 64 - end % 64;
		uint64_t word = load(seg_bitmap(s, end / 64)) >> end % 64;
		offset free_words = MIN(trailing_zeros(word), in_word);
		end += free_words;
		if (free_words < in_word)
			break;
	}
	return (struct span){first, end - first};
}
