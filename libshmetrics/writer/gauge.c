#include "writer.h"

static uint64_t apply(struct gauge_update u, uint64_t cell) { return u.is_set ? float_bits(u.value) : float_plus(cell, u.value); }

/*
 * Points the handle at the cell that this worker writes: the record's, or its share. A share
 * that it creates has the update applied already, so that no scrape takes a passing zero for the minimum.
 */
static error_code find_gauge_cell(struct series *s, struct gauge_update u, bool *applied)
{
	struct family *f = s->family;
	struct segment *seg = segment_of(f);
	if (f->definition.mode == SHMETRICS_SHARED) {
		s->target = seg_cells(seg, s->record);
		return ERR_NONE;
	}
	uint64_t first = apply(u, 0);
	/* Urgent, or after a reload a full segment would have no room for the new workers. The overflow series takes what finds none even so. */
	struct spec spec = {.cells = 1, .init = &first, .init_len = 1, .priority = s == f->overflow ? CRITICAL : URGENT};
	struct extension share;
	error_code err = extend(s, KIND_SHARE, seg->self_id, spec, FOR_EXACTNESS, &share, applied);
	if (!err)
		s->target = seg_extension_cells(seg, s->record, share);
	return err;
}

static void note_written(struct series *s, struct gauge_update u)
{
	struct set_entry *entry = set_add(&s->family->gauge->written, segment_of(s->family), s->record);
	s->adds = !u.is_set;
	if (entry && s->adds)
		entry->marked = true;
}

static bool write_target(const struct series *s, struct gauge_update u)
{
	for (uint64_t old; cells_load_checked(&s->target, 0, &old);) {
		if (apply(u, old) == old || cells_swap(&s->target, 0, old, apply(u, old)))
			return true;
	}
	return false;
}

/* Applies an update to the series itself, and makes the handle writable. */
enum reason write_own_gauge(struct series *s, struct gauge_update u)
{
	struct segment *seg = segment_of(s->family);
	for (;;) {
		if (!series_current(s) || !seg_touch(seg, s->record)) {
			enum reason why = rebind(s);
			if (why != ACCEPTED)
				return why;
			continue;
		}
		bool applied = false;
		if (!cells_writable(&s->target) || !(u.is_set || s->adds)) {
			error_code err = find_gauge_cell(s, u, &applied);
			if (err == ERR_GONE)
				continue;
			if (err)
				return SEGMENT_FULL;
			note_written(s, u);
		}
		/* The write does not count if the record expired while this writer was paused. */
		if ((applied || write_target(s, u)) && seg_touch(seg, s->record))
			return ACCEPTED;
	}
}

/* Reports whether this worker has written the series in its present life. */
static bool was_written(struct series *s)
{
	revive(s);
	return set_find(&s->family->gauge->written, s->record) != NULL;
}

enum reason write_gauge(struct series *s, struct gauge_update u)
{
	struct family *f = s->family;
	if (s->refusal != ACCEPTED)
		return s->refusal;
	if (!segment_of(f)->words)
		return SEGMENT_FULL;
	struct overflowed_steps *steps = &f->gauge->overflowed;
	steps_forget_if_deleted(steps, segment_of(f));
	double earlier = steps_of(steps, series_values(s));
	enum reason why = steps->reason;
	if (earlier != 0 || u.is_set || steps->untracked == 0 || was_written(s))
		why = write_own_gauge(s, (struct gauge_update){u.is_set ? u.value : u.value + earlier, u.is_set});
	if (why == ACCEPTED && earlier != 0) {
		/* Until this is done a scrape finds the earlier steps in both series. */
		add_to_overflow(f, series_values(s), -earlier);
	} else if (why != ACCEPTED && !u.is_set) {
		steps->reason = why;
		add_to_overflow(f, series_values(s), u.value);
	}
	return why;
}
