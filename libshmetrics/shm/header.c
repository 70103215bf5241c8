#include <inttypes.h>
#include <unistd.h>

#include "shm.h"

static struct span take(offset *next, int64_t words)
{
	struct span table = {*next, (offset)words};
	*next = (span_end(table) + 7) & ~7U;
	return table;
}

struct layout layout_of(int64_t size)
{
	offset next = HEADER_WORDS;
	struct layout l;
	l.slots = take(&next, MIN(size / 2048, MAX_SLOTS) * SLOT_WORDS);
	l.ring = take(&next, INT64_C(1) << (64 - __builtin_clzll((uint64_t)MAX(size / 4096, 128))));
	l.buckets = take(&next, size / 128);
	l.bitmap = take(&next, size / WORD_SIZE / 64);
	l.heap = (struct span){next, (offset)(size / WORD_SIZE) - next};
	return l;
}

error_code round_size(int64_t size, int64_t *rounded, shmetrics_error *error)
{
	*rounded = DEFAULT_SIZE;
	if (size == 0)
		return ERR_NONE;
	if (size < MIN_SIZE || size > MAX_SIZE)
		return fail(error, "size of %" PRId64 " bytes is outside 64 KiB to 16 GiB", size);
	*rounded = (size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
	return ERR_NONE;
}

uint64_t boot_id(void)
{
	char id[128];
	size_t len = read_small_file("/proc/sys/kernel/random/boot_id", id, sizeof id); /* unreadable counts as one more boot */
	return hash_sum((struct hash_key){0}, (text){id, len});
}

static void set_tables(struct header *h, int64_t size)
{
	struct layout l = layout_of(size);
	const struct span tables[] = {l.slots, l.ring, l.buckets, l.bitmap, l.heap};
	for (size_t i = 0; i < LENGTH(tables); i++)
		h->words[H_TABLES + i] = span_pack(tables[i]);
}

struct header new_header(int64_t size)
{
	struct header h = {{[H_MAGIC] = MAGIC, [H_VERSION] = FORMAT_VERSION, [H_SIZE] = (uint64_t)size, [H_BOOT] = boot_id()}};
	h.words[H_HASH_KEY] = random_word();
	h.words[H_HASH_KEY + 1] = random_word();
	set_tables(&h, size);
	return h;
}

/* Returns how much of the file, from its start, must have pages. */
int64_t header_paged_bytes(const struct header *h)
{
	struct layout l = layout_of((int64_t)h->words[H_SIZE]);
	return (int64_t)layout_paged_end(&l, h->words[H_PAGED]) * WORD_SIZE;
}

/* Reads through the descriptor, which cannot fault. */
error_code read_header(int fd, struct header *h, shmetrics_error *error)
{
	ssize_t len = pread(fd, h, sizeof *h, 0);
	if (len < 0)
		return fail_errno(error, "read");
	if (len != sizeof *h || h->words[H_MAGIC] != MAGIC)
		return fail(error, "not a shmetrics segment");
	if (h->words[H_VERSION] != FORMAT_VERSION)
		return fail(error, "segment has another format version: the file has %" PRIu64 ", this program reads %d", h->words[H_VERSION], FORMAT_VERSION);
	int64_t size;
	if (round_size((int64_t)h->words[H_SIZE], &size, NULL) || (uint64_t)size != h->words[H_SIZE])
		return fail(error, "segment is damaged: the header gives a size of %" PRIu64 " bytes", h->words[H_SIZE]);
	struct header sound = *h;
	set_tables(&sound, size);
	if (memcmp(&sound, h, sizeof sound) != 0)
		return fail(error, "segment is damaged: a table is not where the size puts it");
	return ERR_NONE;
}
