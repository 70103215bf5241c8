/*
 * A segment's file is sparse, and never changes its length. H_PAGED says how far
 * the heap has pages, and H_ROOM how far it may get them. Both only rise.
 */

#include <errno.h>
#include <unistd.h>

#include "shm.h"

offset layout_paged_end(const struct layout *l, uint64_t word)
{
	if (word == 0 || word > span_end(l->heap))
		return span_end(l->heap);
	return MAX((offset)word, l->heap.first);
}

/* A twentieth of the size makes up for the room that large families must leave to others. */
offset layout_room_end(const struct layout *l, int64_t size)
{
	int64_t words = layout_of(size).heap.length + size / 20 / WORD_SIZE;
	return l->heap.first + (offset)MIN(words, l->heap.length);
}

offset next_paged_end(const struct layout *l, offset end, int64_t size)
{
	offset room_end = layout_room_end(l, size);
	return MIN(end + GROWTH_WORDS, room_end);
}

/* A paused walker can follow a stale link into a hole, and on a full tmpfs reading that is SIGBUS. */
bool seg_readable(const struct segment *s, struct span sp)
{
	if (!span_holds(s->layout.heap, sp))
		return false;
	offset last = span_end(sp) - 1;
	/* A stored file may have blocks past H_PAGED. Then the whole file has pages. */
	return last < seg_paged_end(s) || (load(seg_bitmap(s, last / 64)) >> last % 64 & 1) != 0;
}

static int reserve_words(const struct segment *s, offset from, offset to)
{
	int fd = seg_reopen(s);
	if (fd < 0)
		return errno;
	int cause = reserve(fd, (int64_t)from * WORD_SIZE, (int64_t)to * WORD_SIZE);
	close(fd);
	return cause;
}

/* seen_end is how far the heap had pages when the caller found no room. The result says whether it has more now. */
bool seg_grow(struct segment *s, offset seen_end)
{
	uint64_t word = load(&s->words[H_PAGED]);
	offset end = layout_paged_end(&s->layout, word);
	offset next = next_paged_end(&s->layout, end, seg_size(s));
	if (end != seen_end || next <= end)
		return end != seen_end;
	if (s->growth_failure.cause != 0 && steady_micros() - s->growth_failure.at < GROWTH_PAUSE)
		return false;
	s->growth_failure.cause = reserve_words(s, end, next);
	if (s->growth_failure.cause != 0) {
		s->growth_failure.at = steady_micros();
		return false;
	}
	/* A death here leaves pages that the next step of growth reserves again. */
	FAILPOINT("grow/before-mark");
	compare_and_swap(&s->words[H_PAGED], word, next);
	return true;
}
