#include "writer.h"

bool change_cell(const struct cells *c, size_t i, cell_change *change, double operand)
{
	for (uint64_t old; cells_load_checked(c, i, &old);) {
		if (change(old, operand) == old || cells_swap(c, i, old, change(old, operand)))
			return true;
	}
	return false;
}

enum reason enter_record(struct series *s)
{
	struct family *f = s->family;
	while (!series_current(s) || !seg_touch(segment_of(f), s->record)) {
		enum reason why = rebind(s);
		if (why != ACCEPTED)
			return why;
	}
	if (!s->holding) {
		s->holding = add_holding(f, key_hash(f, series_values(s)));
		if (!s->holding)
			return SEGMENT_FULL;
		__atomic_add_fetch(&s->holding->handles, 1, __ATOMIC_RELAXED);
	}
	holding_enter(s->holding, s->attachment, s->record);
	return ACCEPTED;
}

static error_code set(struct series *s, double value)
{
	struct claimed_base written = {0};
	error_code err = s->family->definition.mode == SHARED ? set_base(s, value, &written) : set_share(s, value, &written.cells);
	/* The write does not count if the record expired while this writer was paused. */
	if (err || !seg_touch(segment_of(s->family), s->record))
		return err ? err : ERR_GONE;
	store(&s->holding->base, float_bits(value));
	if (s->holding->has_steps) {
		holding_note_set(s->holding, value);
	} else {
		s->target = written.cells;
		s->gauge_access = (written.claim & CLAIM_HAS_SHARES) != 0 || !written.cells.cells ? 0 : SETS_CELL;
	}
	return ERR_NONE;
}

/* Returns false if the step needs another target. */
static bool add_to_target(struct series *s, double step)
{
	for (uint64_t old; cells_load_checked(&s->target, 0, &old);) {
		double before = old == WITHDRAWN ? 0 : float_from_bits(old);
		double sum = before + step;
		if (sum < 0 && s->gauge_access == STEPS_DEFAULT_SHARE) {
			if (plus_without_remainder(before, step) < 0) {
				/* A death here leaves the series shared, without the step. */
				(void)claim(s, CLAIM_SHARED, &(struct claimed_base){0});
				s->gauge_access = 0;
				return false;
			}
			sum = 0;
		}
		if (float_bits(sum) == old || cells_swap(&s->target, 0, old, float_bits(sum)))
			return true;
	}
	return false;
}

static error_code bind_for_steps(struct series *s, double step, bool *applied)
{
	s->gauge_access = 0;
	if (s->family->definition.mode == SHARED)
		return bind_default_steps(s, step, applied);
	error_code err = find_share(s, KIND_SHARE, float_bits(step), &s->target, applied);
	if (!err)
		s->gauge_access = STEPS_CELL;
	return err;
}

static error_code step(struct series *s, struct gauge_update u)
{
	struct holding *h = s->holding;
	double part = u.is_carried ? u.value : unpaired(s->family, h, u.value);
	if (!u.is_carried)
		mark_if_level(s->family, h, u.value);
	bool applied = false;
	if (s->gauge_access < STEPS_CELL || !cells_writable(&s->target)) {
		error_code err = bind_for_steps(s, part, &applied);
		if (err)
			return err;
	}
	__atomic_store_n(&h->has_steps, true, __ATOMIC_SEQ_CST);
	if (!(applied || add_to_target(s, part)) || !seg_touch(segment_of(s->family), s->record))
		return ERR_GONE;
	if (!u.is_carried)
		holding_note_locked(h, u.value, part);
	return ERR_NONE;
}

/* Applies an update to the series itself, and makes the handle writable. */
enum reason write_own_gauge(struct series *s, struct gauge_update u)
{
	error_code err = ERR_GONE;
	while (err == ERR_GONE) {
		enum reason why = enter_record(s);
		if (why != ACCEPTED)
			return why;
		err = u.is_set ? set(s, u.value) : step(s, u);
	}
	if (err)
		return SEGMENT_FULL;
	s->holding->has_written = true;
	return ACCEPTED;
}

/* Reports whether this worker has written the series in its present life. */
static bool was_written(struct series *s)
{
	revive(s);
	const struct holding *h = find_holding(s->family, key_hash(s->family, series_values(s)));
	return h && holding_alive(s->family->worker, h);
}

enum reason write_gauge(struct series *s, struct gauge_update u)
{
	struct family *f = s->family;
	if (s->refusal != ACCEPTED)
		return s->refusal;
	if (!segment_of(f)->words)
		return keep_for_later(s, u) ? ACCEPTED : SEGMENT_FULL;
	struct overflowed_steps *steps = &f->gauge->overflowed;
	notice_deleted_overflow(f, segment_of(f));
	double earlier = steps_of(f, series_values(s));
	enum reason why = steps->reason;
	if (earlier != 0 || u.is_set || steps->untracked == 0 || was_written(s))
		why = write_own_gauge(s, (struct gauge_update){u.is_set ? u.value : u.value + earlier, u.is_set, u.is_carried});
	if (why == ACCEPTED && earlier != 0) {
		/* Until this is done a scrape finds the earlier steps in both series. */
		add_to_overflow(f, series_values(s), -earlier);
	} else if (why != ACCEPTED && !u.is_set) {
		steps->reason = why;
		overflow_step(s, u, earlier);
	}
	return why;
}
