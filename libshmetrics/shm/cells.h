/*
 * Writing the cells of one record or extension, as in shm/cells.go. A write is
 * cells_load, cells_writable and cells_swap, in that order.
 *
 * Each cell is XORed with its block's own random salt. So a writer that is paused
 * before its swap, while the memory is reused, expects a word that is not there.
 * These functions need no lock.
 */
#ifndef SHMETRICS_CELLS_H
#define SHMETRICS_CELLS_H

#include "../base/base.h"

/* A shared word, and the value that it must hold. */
struct watch {
	const uint64_t *word;
	uint64_t want;
};

struct cells {
	uint64_t *cells; /* NULL if they belong to no record */
	uint64_t salt;
	struct watch record; /* the record's state */
	struct watch part;   /* the extension's state, or the record's link to its extensions */
};

static inline bool watch_holds(struct watch w) { return load(w.word) == w.want; }

static inline uint64_t cells_load(const struct cells *c, size_t i) { return load(&c->cells[i]) ^ c->salt; }
static inline bool cells_record_live(const struct cells *c) { return watch_holds(c->record); }
static inline bool cells_writable(const struct cells *c) { return c->cells && watch_holds(c->record) && watch_holds(c->part); }

/* The first two steps of a write. old means nothing unless the result is true. */
static inline bool cells_load_checked(const struct cells *c, size_t i, uint64_t *old)
{
	if (!c->cells)
		return false;
	*old = cells_load(c, i);
	return cells_writable(c);
}

static inline bool cells_swap(const struct cells *c, size_t i, uint64_t old, uint64_t next)
{
	FAILPOINT("write/before-swap");
	return compare_and_swap(&c->cells[i], old ^ c->salt, next ^ c->salt);
}

#endif
