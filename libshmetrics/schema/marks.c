/* Where a slot's worker has marked families; see internal/schema/marks.go. */

#include <stdlib.h>

#include "schema.h"

struct marks_key { char bytes[2 + sizeof(uint16_t)]; };

static struct marks_key marks_key(int slot) { return (struct marks_key){{0, 'M', (char)slot, (char)(slot >> 8)}}; }

static uint32_t buckets_per_bit(const struct segment *s) { return (catalog_buckets(&s->layout) + MARKS_BITS - 1) / MARKS_BITS; }

static void change_marks(struct segment *s, record marks, size_t cell, uint64_t kept, uint64_t added)
{
	struct cells cells = seg_cells(s, marks);
	for (uint64_t old; marks.at != 0 && seg_load_to_write(s, marks, &cells, cell, &old);) {
		uint64_t next = (old & kept) | added;
		if (next == old || cells_swap(&cells, cell, old, next))
			return;
	}
}

/* Returns how many families the buckets have. A slot's first worker has nothing to clear, so it stops once it has counted many. */
static size_t clear_buckets(struct segment *s, uint32_t first, uint32_t end)
{
	struct records chain = {0};
	size_t families = 0;
	bool is_first_in_slot = s->predecessor == 0 && load(&s->words[H_ORIGINAL]) != 0;
	for (uint32_t bucket = first; bucket < MIN(end, catalog_buckets(&s->layout)); bucket++) {
		if (families >= MANY_FAMILIES && is_first_in_slot)
			break;
		seg_live_members(s, bucket, &chain);
		for (size_t i = 0; i < chain.len; i++) {
			family_id id;
			if (!family_of_record(s, chain.items[i], &id))
				continue;
			clear_use(s, chain.items[i]);
			families++;
		}
	}
	free(chain.items);
	return families;
}

/* Returns false, having done nothing, unless the record is that of the slot's last worker. */
static bool clear_listed(struct segment *s, record marks)
{
	uint64_t cells[MARKS_CELLS];
	if (marks.cells != MARKS_CELLS || seg_read(s, marks, 0, cells, MARKS_CELLS) || s->predecessor == 0 || cells[MARKS_OWNER] != s->predecessor)
		return false;
	uint32_t stretch = buckets_per_bit(s);
	for (uint32_t cell = 0; cell < MARKS_OWNER; cell++) {
		for (uint64_t set = cells[cell]; set != 0; set &= set - 1) {
			uint32_t first = (cell * 64 + (uint32_t)__builtin_ctzll(set)) * stretch;
			(void)clear_buckets(s, first, first + stretch);
		}
	}
	return true;
}

record take_over_marks(struct segment *s)
{
	struct marks_key own = marks_key(s->self_slot);
	text key = {own.bytes, sizeof own};
	record marks = {0};
	(void)seg_lookup(s, key, &marks);
	bool is_new_segment = load(&s->words[H_KEY_COUNT]) == 0;
	if (!is_new_segment && !clear_listed(s, marks) && clear_buckets(s, 0, catalog_buckets(&s->layout)) >= MANY_FAMILIES) {
		bool created;
		(void)seg_insert(s, key, &(struct spec){.cells = MARKS_CELLS}, &marks, &created);
	}
	/* A death until the record has this worker's id leaves the whole catalog to the slot's next worker. */
	FAILPOINT("join/before-marks");
	if (marks.cells != MARKS_CELLS)
		return (record){0};
	for (size_t cell = 0; cell < MARKS_OWNER; cell++)
		change_marks(s, marks, cell, 0, 0);
	change_marks(s, marks, MARKS_OWNER, 0, s->self_id);
	return marks;
}

void list_in_marks(struct segment *s, record marks, record family)
{
	uint32_t bit = seg_bucket_of_record(s, family) / buckets_per_bit(s);
	if (seg_alive(s, family)) /* or its bucket could be any */
		change_marks(s, marks, bit / 64, UINT64_MAX, UINT64_C(1) << bit % 64);
}
