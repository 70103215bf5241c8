/*
 * A large file on a tmpfs starts with holes in its buckets and its bitmap. Bit p of the
 * bitmap marks page p as one, and its words then count as zero. Marks are only ever cleared.
 */

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "shm.h"

const uint64_t word_of_hole = 0;

static struct span whole_pages(offset from, offset to)
{
	offset first = (from + PAGE_WORDS - 1) / PAGE_WORDS;
	return (struct span){first, MAX(to / PAGE_WORDS, first) - first};
}

static struct span hole_marks(const struct layout *l) { return (struct span){l->bitmap.first, l->heap.first / PAGE_WORDS / 64 + 1}; }

int reserve_words(int fd, struct span words) { return reserve(fd, (int64_t)words.first * WORD_SIZE, (int64_t)span_end(words) * WORD_SIZE); }

static int write_marks(int fd, struct span place, const struct span *holes, size_t count)
{
	uint64_t *marks = calloc(place.length, WORD_SIZE);
	if (!marks)
		return ENOMEM;
	for (size_t i = 0; i < count; i++) {
		offset word;
		uint64_t mask;
		for (struct span rest = holes[i]; next_mask(&rest, &word, &mask);)
			marks[word] |= mask;
	}
	size_t len = (size_t)place.length * WORD_SIZE;
	int cause = pwrite(fd, marks, len, (off_t)place.first * WORD_SIZE) == (ssize_t)len ? 0 : EIO;
	free(marks);
	return cause;
}

int give_first_pages(int fd, const struct header *h, struct volume v)
{
	struct layout l = layout_of((int64_t)h->words[H_SIZE]);
	offset paged = layout_paged_end(&l, h->words[H_PAGED]);
	if (!v.in_memory || h->words[H_SIZE] <= LARGEST_WITHOUT_HOLES || h->words[H_PAGED] == 0)
		return reserve_words(fd, (struct span){0, paged});
	/* A search for free words reads up to a block's length past the heap's pages. */
	offset searched = (paged + MAX_BLOCK_WORDS) / 64 + 1;
	const struct span holes[] = {
		whole_pages(l.buckets.first + catalog_buckets(&l), l.bitmap.first),
		whole_pages(l.bitmap.first + searched, l.heap.first),
	};
	offset from = 0;
	for (size_t i = 0; i < LENGTH(holes); i++) {
		int cause = reserve_words(fd, (struct span){from, holes[i].first * PAGE_WORDS - from});
		if (cause != 0)
			return cause;
		from = span_end(holes[i]) * PAGE_WORDS;
	}
	int cause = reserve_words(fd, (struct span){from, paged - from});
	return cause != 0 ? cause : write_marks(fd, hole_marks(&l), holes, LENGTH(holes));
}

error_code seg_fill_hole_at(struct segment *s, offset word)
{
	if (!seg_in_hole(s, word))
		return ERR_NONE;
	if (!make_writable(&s->words[word])) {
		seg_note_growth(s, ENOSPC);
		return ERR_FULL;
	}
	seg_note_growth(s, 0);
	/* A death here leaves a page of zeros that still counts as a hole. */
	FAILPOINT("holes/before-unmark");
	offset page = word / PAGE_WORDS;
	__atomic_fetch_and(seg_bitmap(s, page / 64), ~(UINT64_C(1) << page % 64), __ATOMIC_SEQ_CST);
	return ERR_NONE;
}

static int64_t hole_bytes(const struct segment *s)
{
	int64_t pages = 0;
	for (offset i = 0; i < hole_marks(&s->layout).length; i++)
		pages += __builtin_popcountll(load(seg_bitmap(s, i)));
	return pages * PAGE_BYTES;
}

/* A death in here leaves marks for the next sweep to clear. */
static void unmark_holes(struct segment *s)
{
	for (offset i = 0; i < hole_marks(&s->layout).length; i++) {
		if (load(seg_bitmap(s, i)) != 0)
			store(seg_bitmap(s, i), 0);
	}
}

static int fill_up_to(struct segment *s, int fd, offset end)
{
	int cause = reserve_words(fd, (struct span){0, end});
	if (cause == 0)
		unmark_holes(s);
	return cause;
}

int seg_fill_holes(struct segment *s, int fd) { return hole_bytes(s) == 0 ? 0 : fill_up_to(s, fd, s->layout.heap.first); }

static int64_t memory_of(int fd)
{
	struct stat info;
	return stat_descriptor(fd, &info) == 0 ? (int64_t)info.st_blocks * 512 : 0;
}

int seg_require_pages(struct segment *s, int fd, int64_t paged_bytes)
{
	if (memory_of(fd) >= paged_bytes) {
		unmark_holes(s);
		return 0;
	}
	int cause = reserve_words(fd, hole_marks(&s->layout));
	if (cause != 0)
		return cause;
	/* In this order, since a page is there before its mark goes. */
	int64_t expected = paged_bytes - hole_bytes(s);
	return memory_of(fd) >= expected ? 0 : fill_up_to(s, fd, (offset)(paged_bytes / WORD_SIZE));
}
