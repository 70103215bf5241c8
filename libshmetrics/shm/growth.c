/*
 * A segment's file is sparse, and never changes its length. H_PAGED says how far
 * the heap has pages, and H_ROOM how far it may get them. Both only rise.
 */

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "shm.h"

enum {
	CEILING_FACTOR = 4,     /* of the size, unless max_size is set */
	GROWTH_WORDS = 1 << 17, /* 1 MiB */
	GROWTH_PAUSE = SECOND   /* spares a full file system a system call for each refused update */
};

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

static offset next_paged_end(const struct layout *l, offset end, int64_t size)
{
	offset room_end = layout_room_end(l, size);
	return MIN(end + GROWTH_WORDS, room_end);
}

int64_t seg_size(const struct segment *s)
{
	int64_t size = (int64_t)load(&s->words[H_ROOM]);
	return size >= MIN_SIZE && size < s->ceiling ? size : s->ceiling;
}

/* A paused walker can follow a stale link into a hole, and on a full tmpfs reading that is SIGBUS. */
bool seg_readable(const struct segment *s, struct span sp)
{
	if (!span_holds(s->layout.heap, sp))
		return false;
	offset last = span_end(sp) - 1;
	/* A block past H_PAGED is a first-release worker's, and then the whole file has pages. */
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

/* Raises the segment's size as far as its ceiling allows. */
void seg_raise_size(struct segment *s, int64_t size)
{
	if (size == 0 || round_size(MIN(size, s->ceiling), &size, NULL))
		return;
	for (;;) {
		uint64_t old = load(&s->words[H_ROOM]);
		/* A death here changes nothing. */
		FAILPOINT("resize/before-size");
		if (seg_size(s) >= size || compare_and_swap(&s->words[H_ROOM], old, (uint64_t)size))
			return;
	}
}

int64_t seg_obtainable(const struct segment *s)
{
	int64_t size = seg_size(s);
	int fd = seg_reopen(s);
	if (fd < 0)
		return size;
	struct stat info;
	(void)stat_descriptor(fd, &info);
	int64_t lacking = (int64_t)layout_room_end(&s->layout, size) * WORD_SIZE - info.st_blocks * 512 - volume_of(fd).available;
	close(fd);
	return size - MAX(lacking, 0);
}

error_code options_sizes(const struct options *o, int64_t *size, int64_t *ceiling, shmetrics_error *error)
{
	*ceiling = 0;
	if (round_size(o->size, size, error))
		return ERR_OTHER;
	if (o->max_size == 0) {
		*ceiling = MIN(CEILING_FACTOR * *size, MAX_SIZE);
		return ERR_NONE;
	}
	if (round_size(o->max_size, ceiling, error))
		return wrap(error, "max_size");
	if (o->size != 0 && *ceiling < *size)
		return fail(error, "max_size of %" PRId64 " bytes is below the size of %" PRId64, o->max_size, o->size);
	*size = MIN(*size, *ceiling);
	return ERR_NONE;
}

/* Gives the header of a new file in a file system with so much room. */
error_code plan_file(const struct options *o, struct volume v, struct header *h, shmetrics_error *error)
{
	int64_t size;
	int64_t ceiling;
	if (options_sizes(o, &size, &ceiling, error))
		return ERR_OTHER;
	if (o->max_size != 0 && ceiling == size && size <= v.available) {
		*h = new_header(size); /* it takes all its memory now */
		return ERR_NONE;
	}
	/*
	 * A worker of the first release cannot open a file that is longer than there is
	 * room for. But a file system that is full for now must not lower the size for good.
	 */
	ceiling = MIN(ceiling, v.available);
	ceiling = MAX(ceiling, MIN(size, v.total));
	ceiling = MAX(ceiling, MIN_SIZE) / PAGE_BYTES * PAGE_BYTES;
	size = MIN(size, ceiling);
	struct layout l = layout_of(ceiling);
	*h = new_header(ceiling);
	h->words[H_ROOM] = (uint64_t)size;
	h->words[H_PAGED] = next_paged_end(&l, l.heap.first, size);
	return ERR_NONE;
}
