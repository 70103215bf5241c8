/* A gauge is a state and not a count of events, so starting it from zero in a new file would be wrong for good. */

#include <stdlib.h>

#include "writer.h"

/* A gauge's series in the replaced file. */
struct source {
	const struct segment *seg;
	record record;
	bool has_steps; /* the worker has added to it, and not only set it */
	bool has_written;
	double base; /* the value that the worker set last */
	double net;  /* of the worker's steps since */
};

static uint64_t lineage(const struct segment *s) { return hash_sum(s->hash_key, text_of("")); }

static void carry_live_share(struct series *s, struct source from)
{
	struct family *f = s->family;
	struct extension share;
	uint64_t seen;
	uint64_t cell;
	uint64_t time = 1; /* before every real one */
	if (seg_find_extension(from.seg, from.record, KIND_SHARE, from.seg->self_id, &share, &seen) || seg_read(from.seg, share.block, 0, &cell, 1))
		cell = WITHDRAWN;
	else if (share.block.cells == TIMED_SHARE_CELLS)
		time = family_cell(from.seg, share.block, CELL_SHARE_TIME);
	if (cell == WITHDRAWN && from.seg->lost_locks && from.has_written)
		cell = float_bits(from.base + from.net); /* others took the worker for dead */
	if (cell == WITHDRAWN)
		return;
	if (lineage(from.seg) == lineage(segment_of(f)))
		take_back_lasting_share(s, from.seg, float_from_bits(cell));
	if (s == f->overflow) {
		f->gauge->overflowed.unwritten += float_from_bits(cell);
		flush_overflowed_steps(f);
	} else {
		(void)write_gauge(s, (struct gauge_update){float_from_bits(cell), !from.has_steps, true});
	}
	if (f->gauge->named_mode == SHMETRICS_LIVE_MOST_RECENT && series_current(s))
		set_share_time(s, time);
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
	size_t notes = 0;
	for (size_t i = 0; i < list.len && notes < MAX_NOTES; i++) {
		if (extension_kind(list.items[i]) == KIND_CARRIED)
			list.items[notes++] = list.items[i];
	}
	while (notes > 0) {
		struct extension e = list.items[--notes];
		uint64_t value;
		if (!seg_read(from.seg, e.block, 0, &value, 1))
			(void)find_note(s, e.tag, value, &e);
	}
	free(list.items);
}

/* Finds or adds the note of the shares that workers have carried from one file by themselves. */
static bool find_moved_shares(struct series *s, struct source from, struct extension *note) { return find_note(s, lineage(from.seg) + 1, 0, note); }

/* Returns the value that all workers write. In a shared series that includes the shares. */
static uint64_t old_value(struct series *s, struct source from, uint64_t unknown)
{
	uint64_t value;
	if (seg_read(from.seg, from.record, 0, &value, 1))
		return unknown;
	struct gauge_parts parts = gauge_parts_of(from.seg, from.record);
	if (is_shared(parts.claim)) {
		struct extension note;
		uint64_t moved = find_moved_shares(s, from, &note) ? family_cell(segment_of(s->family), note.block, 0) : 0;
		value = float_plus(value, parts_added(from.seg, &parts) - float_from_bits(moved));
	}
	free(parts.shares);
	return value;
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
		now = old_value(s, from, before);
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
	uint64_t now = old_value(s, from, before);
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
static void carry_base(struct series *s, struct source from, uint64_t old_claim)
{
	copy_notes(s, from);
	struct extension note;
	if (!find_note(s, lineage(from.seg), 0, &note))
		return;
	if (from.has_steps && (old_claim == 0 || is_shared(old_claim)))
		carry_steps(s, note, from);
	else
		carry_set_value(s, note, from);
}

static void carry_default_share(struct series *s, struct source from)
{
	struct extension share;
	uint64_t seen;
	if (seg_find_extension(from.seg, from.record, KIND_DEFAULT_SHARE, from.seg->self_id, &share, &seen) || share.block.at == 0) {
		if (from.seg->lost_locks && from.net > 0 && claim_of(from.seg, from.record) != 0)
			(void)write_own_gauge(s, (struct gauge_update){.value = from.net, .is_carried = true});
		return;
	}
	double number = float_from_bits(family_cell(from.seg, share.block, CELL_SHARE_VALUE));
	struct extension note;
	if (find_moved_shares(s, from, &note)) {
		struct cells moved = seg_cells_even_if_idle(segment_of(s->family), note);
		(void)change_cell(&moved, 0, float_plus, number);
	}
	/* A death here loses the share, as any death does. */
	FAILPOINT("carry/before-share");
	(void)write_own_gauge(s, (struct gauge_update){.value = number, .is_carried = true});
}

/* Copies a default or a plain shared gauge. */
static void carry_shared_gauge(struct series *s, struct source from)
{
	struct family *f = s->family;
	uint64_t old_claim = claim_of(from.seg, from.record);
	if (enter_record(s) != ACCEPTED || claim(s, old_claim & CLAIM_SHARED, &(struct claimed_base){0}))
		return;
	/* A new file that is a copy has its own value, in which this worker's share has ended. */
	bool is_copy = lineage(from.seg) == lineage(segment_of(f));
	if (!is_copy)
		carry_base(s, from, old_claim);
	if (!is_shared(old_claim))
		carry_default_share(s, from);
	if (s == f->overflow && !is_copy) {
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

/* Returns the records of the old file that this worker has written. The caller frees them. */
static struct source *list_written(struct family *f, const struct segment *old, size_t *count)
{
	struct holdings *all = &f->gauge->holdings;
	struct source *written = calloc(all->len + 1, sizeof *written);
	*count = 0;
	for (size_t i = 0; written && i < all->capacity; i++) {
		struct holding *h = all->by_key[i];
		if (!h || h->attachment == 0)
			continue;
		__atomic_store_n(&h->is_level, false, __ATOMIC_SEQ_CST); /* its next fall marks the new file's family */
		if (h->attachment + 1 != f->worker->attachment || !seg_alive(old, h->record)) {
			holding_lose(h);
			continue;
		}
		written[(*count)++] = (struct source){old, h->record, h->has_steps, h->has_written, float_from_bits(load(&h->base)), h->has_lost ? h->kept : float_from_bits(load(&h->net))};
		h->is_moving = true;
		h->attachment = 0; /* it has lost nothing */
	}
	return written;
}

/* Puts one record's sources together, those with steps first. */
static int compare_sources(const void *a, const void *b)
{
	const struct source *first = a;
	const struct source *second = b;
	if (first->record.at != second->record.at)
		return first->record.at < second->record.at ? -1 : 1;
	return second->has_steps - first->has_steps;
}

void carry_gauges(struct family *f, const struct segment *old)
{
	/* The first write in the new file replaces f's order. */
	uint8_t declared[MAX_LABELS];
	struct label_order order = {f->order.stored_id, f->order.declared ? memcpy(declared, f->order.declared, sizeof declared) : NULL};
	size_t count;
	struct source *written = list_written(f, old, &count);
	notice_deleted_overflow(f, old);
	f->gauge->overflowed.record = (record){0};
	if (!written)
		return;
	/* A worker that declares two orders of labels has two holdings in a series. */
	qsort(written, count, sizeof *written, compare_sources);
	for (size_t i = 0; i < count; i++) {
		bool is_repeat = i > 0 && record_equal(written[i].record, written[i - 1].record);
		struct series *s = is_repeat ? NULL : successor(f, written[i], order);
		if (!s)
			continue;
		if (f->definition.mode == SHARED)
			carry_shared_gauge(s, written[i]);
		else
			carry_live_share(s, written[i]);
		if (s != f->overflow)
			free_series(s);
	}
	free(written);
}
