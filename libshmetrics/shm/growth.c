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
	return last < seg_paged_end(s) || (load(seg_table_word(s, s->layout.bitmap.first + last / 64)) >> last % 64 & 1) != 0;
}

void seg_note_growth(struct segment *s, int cause)
{
	s->growth_failure.cause = cause;
	if (cause != 0)
		s->growth_failure.at = steady_micros();
}

static int reserve_heap(struct segment *s, struct span words)
{
	int fd = seg_reopen(s);
	if (fd < 0)
		return errno;
	/* The tables come first, so that only a file without holes has as much memory as H_PAGED says. */
	int cause = seg_fill_holes(s, fd);
	if (cause == 0)
		cause = reserve_words(fd, words);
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
	seg_note_growth(s, reserve_heap(s, (struct span){end, next - end}));
	if (s->growth_failure.cause != 0)
		return false;
	/* A death here leaves pages that the next step of growth reserves again. */
	FAILPOINT("grow/before-mark");
	compare_and_swap(&s->words[H_PAGED], word, next);
	return true;
}
