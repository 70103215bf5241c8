/* A private copy of some records, at their places in the file. Only their pages take memory. */

#include <stdlib.h>
#include <sys/mman.h>

#include "shm.h"

static void copy_span(struct segment *copy, const struct segment *s, struct span sp)
{
	/* The state comes last, so that a block which is freed meanwhile reads as dead. */
	for (offset at = span_end(sp); at > sp.first; at--)
		copy->words[at - 1] = load(&s->words[at - 1]);
}

bool seg_begin_copy(struct segment *copy, const struct segment *s)
{
	void *words = mmap(NULL, (size_t)s->ceiling, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (words == MAP_FAILED)
		return false;
	/* With a header of zeros, all of the heap counts as readable. */
	*copy = (struct segment){.words = words, .ceiling = s->ceiling, .layout = s->layout, .hash_key = s->hash_key, .self_id = s->self_id, .lost_locks = seg_lost_locks(s)};
	return true;
}

void seg_copy_record(struct segment *copy, const struct segment *s, record r)
{
	struct extensions list = {0};
	uint64_t link = 0;
	for (int i = 0; i < MAX_RESTARTS && !seg_list_extensions(s, r, &list, &link); i++) {
		for (size_t n = 0; n < list.len; n++)
			copy_span(copy, s, extension_span(list.items[n]));
		copy_span(copy, s, record_span(r));
		if ((copy->words[r.at + BLOCK_LINK_OR_TAG] ^ r.incarnation) == link || !seg_alive(s, r))
			break;
	}
	free(list.items);
}
