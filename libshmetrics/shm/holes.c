/*
 * A large file on a tmpfs starts with holes in its buckets and its bitmap. Bit p of the
 * bitmap marks page p as one, and its words then count as zero. Marks are only ever cleared.
 * On a full tmpfs, a writer gives back one of the file's spare pages in exchange for a bucket's.
 */

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shm.h"

const uint64_t word_of_hole = 0;

static struct span whole_pages(offset from, offset to)
{
	offset first = (from + PAGE_WORDS - 1) / PAGE_WORDS;
	return (struct span){first, MAX(to / PAGE_WORDS, first) - first};
}

static struct span hole_marks(const struct layout *l) { return (struct span){l->bitmap.first, l->heap.first / PAGE_WORDS / 64 + 1}; }

/* Returns the bitmap's pages between the marks and the heap's bits. They are marked, since any may be gone. */
static struct span spare_pages(const struct layout *l) { return whole_pages(span_end(hole_marks(l)), l->bitmap.first + l->heap.first / 64); }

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
	int64_t size = (int64_t)h->words[H_SIZE];
	if (!v.suits_holes || size <= LARGEST_WITHOUT_HOLES || size > v.available || h->words[H_PAGED] == 0)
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
	const struct span marked[] = {holes[0], spare_pages(&l), holes[1]};
	return cause != 0 ? cause : write_marks(fd, hole_marks(&l), marked, LENGTH(marked));
}

/* Another worker may have spent the page already. A death after this leaves one spare page fewer. */
static void spend_spare_page(struct segment *s, offset page)
{
	/* The kernel would round a larger page up, into words that are in use. */
	if (seg_in_hole(s, page * PAGE_WORDS) && sysconf(_SC_PAGESIZE) == PAGE_BYTES)
		(void)madvise(&s->words[(size_t)page * PAGE_WORDS], PAGE_BYTES, MADV_REMOVE); /* the next try tells */
}

error_code seg_fill_hole_at(struct segment *s, offset word, enum priority p)
{
	if (!seg_in_hole(s, word))
		return ERR_NONE;
	struct span spares = spare_pages(&s->layout);
	if (p < ESSENTIAL)
		spares.length -= spares.length >> p; /* as with the heap's reserve */
	if (s->spares_spent >= spares.length && s->no_page_at != 0 && steady_micros() - s->no_page_at < GROWTH_PAUSE)
		return ERR_FULL;
	while (!make_writable(&s->words[word])) {
		seg_note_growth(s, ENOSPC);
		s->no_page_at = steady_micros();
		if (s->spares_spent >= spares.length)
			return ERR_FULL;
		spend_spare_page(s, spares.first + s->spares_spent++);
	}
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

int seg_fill_holes(struct segment *s, int fd)
{
	if (hole_bytes(s) == 0)
		return 0;
	int cause = reserve_words(fd, (struct span){0, s->layout.heap.first});
	/* A death in here leaves marks for the next sweep to clear. */
	for (offset i = 0; cause == 0 && i < hole_marks(&s->layout).length; i++)
		store(seg_bitmap(s, i), 0);
	return cause;
}

static bool page_is_zero(const struct segment *s, offset first)
{
	for (offset at = first; at < first + PAGE_WORDS; at++) {
		if (load(&s->words[at]) != 0)
			return false;
	}
	return true;
}

/* Reports whether a marked page has been written. In a sparse copy, nothing else shows that marks are void. */
static bool marks_hide_data(const struct segment *s, int fd)
{
	off_t next_data = 0;
	for (offset at = s->layout.buckets.first / PAGE_WORDS * PAGE_WORDS; at < s->layout.heap.first && next_data >= 0; at += PAGE_WORDS) {
		if ((off_t)at * WORD_SIZE < next_data || !seg_in_hole(s, at))
			continue;
		next_data = lseek(fd, (off_t)at * WORD_SIZE, SEEK_DATA);
		/* The mark comes last, since other writers clear it before they write. */
		if (next_data == (off_t)at * WORD_SIZE && !page_is_zero(s, at) && seg_in_hole(s, at))
			return true;
	}
	return false;
}

/* Gives pages to all words before end that lie in no marked hole, and to the spare pages if it can. */
static int reserve_unmarked(const struct segment *s, int fd, offset end)
{
	offset from = 0;
	for (offset at = 0; at < s->layout.heap.first; at += PAGE_WORDS) {
		if (!seg_in_hole(s, at))
			continue;
		int cause = at > from ? reserve_words(fd, (struct span){from, at - from}) : 0;
		if (cause != 0)
			return cause;
		from = at + PAGE_WORDS;
	}
	int cause = reserve_words(fd, (struct span){from, end - from});
	struct span spares = spare_pages(&s->layout);
	/* A full file system must not keep workers out. */
	(void)reserve_words(fd, (struct span){spares.first * PAGE_WORDS, spares.length * PAGE_WORDS});
	return cause;
}

static int64_t memory_of(int fd)
{
	struct stat info;
	return stat_descriptor(fd, &info) == 0 ? (int64_t)info.st_blocks * 512 : 0;
}

int seg_require_pages(struct segment *s, int fd, int64_t paged_bytes)
{
	if (memory_of(fd) >= paged_bytes)
		return seg_fill_holes(s, fd);
	int cause = reserve_words(fd, hole_marks(&s->layout));
	if (cause != 0)
		return cause;
	/* The marks come before the memory, since a page is there before its mark goes. */
	int64_t holes = hole_bytes(s);
	int64_t expected = paged_bytes - holes + (int64_t)spare_pages(&s->layout).length * PAGE_BYTES;
	/* The total is no proof for a copy, which may have pages under marks and lack others. */
	if (memory_of(fd) >= expected && seg_in_use(s))
		return 0;
	if (holes > 0 && !marks_hide_data(s, fd))
		return reserve_unmarked(s, fd, (offset)(paged_bytes / WORD_SIZE));
	cause = reserve(fd, 0, paged_bytes);
	return cause != 0 ? cause : seg_fill_holes(s, fd);
}
