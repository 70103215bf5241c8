#include "writer.h"

static bool delete_record(struct segment *s, record family, record r)
{
	if (!seg_delete(s, r))
		return false;
	/* A death here leaves the series count high until the next sweep. */
	FAILPOINT("delete/before-count");
	count_deleted_series(s, family);
	return true;
}

static uint64_t without_idle(uint64_t clock, double unused) { return (void)unused, clock & ~(uint64_t)IDLE_MASK; }

bool delete_if(struct segment *s, record r, record_test *is_due, void *context)
{
	/* The time of an earlier idle mark would make a sweeper take the record for long idle. */
	finish_in_record(s, r, r.cells - 1U, without_idle, 0);
	return seg_delete_if(s, r, is_due, context);
}

void delete_series(struct family *f, text values)
{
	if (live_record(f))
		return;
	f->gauge->has_deleted = true;
	struct buffer key = {0};
	record r;
	append_stored_key(&key, f, values);
	if (!key.failed && !seg_lookup(segment_of(f), buffer_text(&key), &r))
		delete_record(segment_of(f), f->record, r);
	buffer_free(&key);
}

static bool matches(const struct family *f, text stored_values, const text *wanted)
{
	text value;
	for (size_t i = 0; wanted && i < f->definition.label_count && next_value(&stored_values, &value); i++) {
		text want = wanted[f->order.declared ? f->order.declared[i] : i];
		if (want.data && !text_equal(want, value))
			return false;
	}
	return true;
}

size_t delete_matching(struct family *f, const text *wanted)
{
	struct record_set *records = live_record(f) ? NULL : list_series(f);
	if (!records)
		return 0;
	f->gauge->has_deleted = true;
	struct segment *s = segment_of(f);
	struct buffer key = {0};
	size_t deleted = 0;
	for (size_t i = 0; i < records->capacity; i++) {
		record r = records->entries[i];
		family_id id;
		text values;
		if (seg_key(s, r, &key) && split_key(buffer_text(&key), &id, &values) && !is_overflow(values) && matches(f, values, wanted))
			deleted += delete_record(s, f->record, r);
	}
	buffer_free(&key);
	(void)set_prune(records, s); /* so that the next call's time follows what is left */
	return deleted;
}

/* Empties the overflow series, and keeps its room. */
void reset_overflow(struct family *f)
{
	revive(f->overflow);
	if (is_written(f->overflow)) {
		seg_delete(segment_of(f), f->overflow->record);
		revive(f->overflow);
	}
}

static void delete_any_series(void *context, record r)
{
	struct segment *s = context;
	struct buffer key = {0};
	family_id id;
	text values;
	if (seg_key(s, r, &key) && split_key(buffer_text(&key), &id, &values)) {
		record family = find_family(s, id);
		if (!is_overflow(values))
			delete_record(s, family, r);
		else if (clock_created(family_cell(s, r, r.cells - 1U)) != 0)
			seg_delete(s, r);
	}
	buffer_free(&key);
}

void reset_all(struct worker *w)
{
	struct segment *s = &w->seg;
	visit_buckets(s, catalog_buckets(&s->layout), s->layout.buckets.length, delete_any_series, s);
	keep_up(w);
}
