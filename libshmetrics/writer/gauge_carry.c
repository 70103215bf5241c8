/* A gauge is a state and not a count of events, so starting it from zero in a new file would be wrong for good. */

#include <stdlib.h>

#include "writer.h"

/* A gauge's series in the replaced file. */
struct source {
	const struct segment *seg;
	record record;
	bool added; /* the worker has added to it, and not only set it */
};

static uint64_t lineage(const struct segment *s) { return hash_sum(s->hash_key, text_of("")); }

static uint64_t old_value(struct source from, uint64_t unknown)
{
	uint64_t value;
	return seg_read(from.seg, from.record, 0, &value, 1) ? unknown : value;
}

static void carry_share(struct series *s, struct source from)
{
	struct family *f = s->family;
	struct extension share;
	uint64_t seen;
	uint64_t cell;
	if (seg_find_extension(from.seg, from.record, KIND_SHARE, from.seg->self_id, &share, &seen) || seg_read(from.seg, share.block, 0, &cell, 1))
		return;
	if (s == f->overflow) {
		f->gauge->overflowed.unwritten += float_from_bits(cell);
		flush_overflowed_steps(f);
	} else {
		(void)write_gauge(s, (struct gauge_update){float_from_bits(cell), !from.added});
	}
}

/* Finds or adds the extension that holds the value last carried from one file. */
static bool find_note(struct series *s, uint64_t file, uint64_t value, struct extension *note)
{
	struct spec spec = {.cells = 1, .init = &value, .init_len = 1, .priority = URGENT};
	bool created;
	return !seg_extend(segment_of(s->family), s->record, KIND_CARRIED, file, &spec, note, &created) && note->block.cells == 1;
}

/* Keeps the notes on still earlier files, where a stopped worker may yet be. */
static void copy_notes(struct series *s, struct source from)
{
	struct extensions list = {0};
	(void)seg_extensions(from.seg, from.record, &list);
	for (size_t i = MIN(list.len, MAX_NOTES); i > 0; i--) {
		struct extension e = list.items[i - 1];
		uint64_t value;
		if (extension_kind(e) == KIND_CARRIED && !seg_read(from.seg, e.block, 0, &value, 1))
			(void)find_note(s, e.tag, value, &e);
	}
	free(list.items);
}

/* Adds the change. The note comes first, so that no two workers add the same change. */
static void carry_steps(struct series *s, struct extension note, struct source from)
{
	struct segment *seg = segment_of(s->family);
	struct cells noted = seg_extension_cells(seg, s->record, note);
	uint64_t before;
	uint64_t now;
	do {
		if (!seg_load_to_write(seg, s->record, &noted, 0, &before))
			return;
		now = old_value(from, before);
		if (now == before)
			return;
	} while (!cells_swap(&noted, 0, before, now));
	/* A death here loses the change. */
	FAILPOINT("carry/before-value");
	struct cells own = seg_cells(seg, s->record);
	for (uint64_t value; seg_load_to_write(seg, s->record, &own, 0, &value);) {
		uint64_t next = value == before ? now : float_plus(value, float_from_bits(now) - float_from_bits(before));
		if (cells_swap(&own, 0, value, next))
			return;
	}
}

/* Replaces the value, unless that has been written in the new file since. */
static void carry_set_value(struct series *s, struct extension note, struct source from)
{
	struct segment *seg = segment_of(s->family);
	struct cells own = seg_cells(seg, s->record);
	uint64_t before;
	if (seg_read(seg, note.block, 0, &before, 1))
		return;
	uint64_t now = old_value(from, before);
	uint64_t value;
	do {
		if (!seg_load_to_write(seg, s->record, &own, 0, &value) || value != before)
			return; /* the change stays for a worker that adds */
	} while (!cells_swap(&own, 0, before, now));
	/* A death here leaves the value carried. Later workers take it for a write in the new file. */
	FAILPOINT("carry/before-note");
	finish_in_extension(seg, s->record, note, 0, now);
}

/* Workers move one by one, and the rest still write the old file. So each carries only the change since the last note. */
static void carry_shared_gauge(struct series *s, struct source from)
{
	struct family *f = s->family;
	if (lineage(from.seg) == lineage(segment_of(f)))
		return; /* the new file is a copy, and has its own value */
	if (write_own_gauge(s, (struct gauge_update){0, false}) != ACCEPTED)
		return;
	struct set_entry *written = set_find(&f->gauge->written, s->record);
	if (written)
		written->marked = from.added;
	copy_notes(s, from);
	struct extension note;
	if (!find_note(s, lineage(from.seg), 0, &note))
		return;
	if (from.added)
		carry_steps(s, note, from);
	else
		carry_set_value(s, note, from);
	if (s == f->overflow) {
		f->gauge->overflowed.record = s->record;
		mark_written(s);
	}
}

/* Returns a handle for a series of the old file, or NULL. */
static struct series *successor(struct family *f, struct source from, struct label_order order)
{
	struct buffer key = {0};
	struct buffer values = {0};
	struct series *s = NULL;
	family_id id;
	text stored;
	if (seg_key(from.seg, from.record, &key) && split_key(buffer_text(&key), &id, &stored)) {
		append_declared_values(&values, order, f->definition.label_count, stored);
		if (!values.failed)
			s = is_overflow(stored) ? f->overflow : new_series(f, buffer_text(&values));
	}
	if (s)
		s->exempt_from_limit = true; /* others may have taken its place in the new file */
	buffer_free(&key);
	buffer_free(&values);
	return s;
}

void carry_gauges(struct family *f, const struct segment *old)
{
	/* The first write in the new file replaces f's order. */
	uint8_t declared[MAX_LABELS];
	struct label_order order = {f->order.stored_id, f->order.declared ? memcpy(declared, f->order.declared, sizeof declared) : NULL};
	struct record_set written = f->gauge->written;
	f->gauge->written = (struct record_set){0};
	steps_forget_if_deleted(&f->gauge->overflowed, old);
	f->gauge->overflowed.record = (record){0};

	for (size_t i = 0; i < written.capacity; i++) {
		struct source from = {old, written.entries[i].record, written.entries[i].marked};
		struct series *s = from.record.at != 0 ? successor(f, from, order) : NULL;
		if (!s)
			continue;
		if (f->definition.mode == SHMETRICS_SHARED)
			carry_shared_gauge(s, from);
		else
			carry_share(s, from);
		if (s != f->overflow)
			free(s);
	}
	set_free(&written);
}
