#include <inttypes.h>

#include "shm.h"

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
	 * The tables grow with the ceiling, so one beyond the file system's room only wastes
	 * memory. But a file system that is full for now must not lower the size for good.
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
