#include "writer.h"

/* Finds a key's record, with no idle mark. */
static bool find(struct segment *s, text key, record *r) { return !seg_lookup(s, key, r) && seg_touch(s, *r); }

static enum reason create_overflow(struct family *f, text key, record *r)
{
	struct spec spec = {.cells = value_cells(&f->definition) + 1, .priority = ESSENTIAL};
	bool created;
	return seg_insert(segment_of(f), key, &spec, r, &created) ? SEGMENT_FULL : ACCEPTED;
}

static enum reason find_or_create(struct series *s, text key, record *r)
{
	struct family *f = s->family;
	struct segment *seg = segment_of(f);
	if (find(seg, key, r))
		return ACCEPTED;
	if (s == f->overflow)
		return create_overflow(f, key, r);
	if (!count_new_series(f, s->exempt_from_limit))
		return find(seg, key, r) ? ACCEPTED : MAX_SERIES; /* the series that took the last place may be this very one */
	/* A death here leaves the series count high until the next sweep. */
	FAILPOINT("create/admitted");
	uint64_t clock = clock_with_created_now(0);
	size_t values = value_cells(&f->definition);
	struct spec spec = {.cells = values + 1, .init = &clock, .init_first = values, .init_len = 1};
	if (f->definition.label_count == 0)
		spec.priority = URGENT; /* there is only ever one */
	else
		spec.leave_free = room_for_others(f);
	bool created;
	error_code err = seg_insert(seg, key, &spec, r, &created);
	if (!created) {
		lower_series_count(seg, f->record);
		return err ? SEGMENT_FULL : ACCEPTED;
	}
	add_to_cell(seg, f->record, CELL_BYTES, (uint64_t)record_span(*r).length * WORD_SIZE);
	/* A death here leaves a series at zero that no restart deletes until it is written. */
	if (f->gauge->is_default)
		(void)claim(&(struct series){.family = f, .record = *r}, 0, &(struct claimed_base){0});
	return ACCEPTED;
}

/* Finds or creates the record of a handle's series. */
enum reason series_record(struct series *s, record *r)
{
	struct family *f = s->family;
	for (;;) {
		if (live_record(f))
			return SEGMENT_FULL;
		family_id id = f->order.stored_id;
		struct buffer key = {0};
		append_stored_key(&key, f, series_values(s));
		enum reason why = key.failed ? SEGMENT_FULL : find_or_create(s, buffer_text(&key), r);
		buffer_free(&key);
		if (why != ACCEPTED)
			return why;
		/* The sweeper may have removed the family before it saw this series. A death here leaves the series to expire, or to its next writer. */
		FAILPOINT("create/before-family");
		if (live_record(f) || f->order.stored_id == id)
			return ACCEPTED;
	}
}
