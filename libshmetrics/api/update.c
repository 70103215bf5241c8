/* The updates of a bound series, which take no lock. */

#include <math.h>
#include <stdlib.h>

#include "api.h"

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define COLD static __attribute__((cold, noinline))
#define USUALLY(condition) __builtin_expect(condition, true)
#define SELDOM(condition) __builtin_expect(condition, false)
#define GET(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define PUT(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)

enum update { COUNTER_ADD, GAUGE_ADD, GAUGE_SET, OBSERVE, GAUGE_BELOW_ZERO, REVIVE };

#define ALLOWS(update) (UINT64_C(1) << (update))
#define NEXT_VERSION (ALLOWS(REVIVE) << 1)

/* An update of another type would write the wrong cells. */
static bool suits(const struct family *f, enum update update)
{
	int type = f->definition.type;
	if (update == OBSERVE)
		return type >= SHMETRICS_HISTOGRAM;
	return type == (update == COUNTER_ADD ? SHMETRICS_COUNTER : SHMETRICS_GAUGE);
}

static uint64_t allowed_updates(const struct series *handle)
{
	static const uint64_t by_gauge_access[] = {
		[SETS_CELL] = ALLOWS(GAUGE_SET),
		[STEPS_CELL] = ALLOWS(GAUGE_ADD) | ALLOWS(GAUGE_BELOW_ZERO),
		[STEPS_DEFAULT_SHARE] = ALLOWS(GAUGE_ADD),
	};
	uint64_t allowed = ALLOWS(REVIVE) | by_gauge_access[handle->gauge_access];
	if (suits(handle->family, COUNTER_ADD))
		allowed |= ALLOWS(COUNTER_ADD);
	if (suits(handle->family, OBSERVE))
		allowed |= ALLOWS(OBSERVE);
	return allowed;
}

/* Copies the handle's target into b. With none, every update needs the lock. */
static void lend(struct bound *b)
{
	const struct cells *target = &b->handle->target;
	uint64_t version = (b->permit & ~(NEXT_VERSION - 1)) + NEXT_VERSION;
	PUT(b->permit, version);
	if (!target->cells)
		return;
	__atomic_thread_fence(__ATOMIC_RELEASE);
	PUT(b->target.cells, target->cells);
	PUT(b->target.salt, target->salt);
	PUT(b->target.record.word, target->record.word);
	PUT(b->target.record.want, target->record.want);
	PUT(b->target.part.word, target->part.word);
	PUT(b->target.part.want, target->part.want);
	__atomic_store_n(&b->permit, version | allowed_updates(b->handle), __ATOMIC_RELEASE);
}

INLINE struct watch borrow_watch(const struct watch *w) { return (struct watch){GET(w->word), GET(w->want)}; }

/* Reports whether all that was read of the copy since this permit belongs together. */
INLINE bool permit_holds(const struct bound *b, uint64_t permit)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return GET(b->permit) == permit;
}

/* Gives the cells to write, or returns false if the update needs the lock. */
INLINE bool borrow(const struct bound *b, enum update update, struct cells *c)
{
	uint64_t permit = __atomic_load_n(&b->permit, __ATOMIC_ACQUIRE);
	*c = (struct cells){GET(b->target.cells), GET(b->target.salt), borrow_watch(&b->target.record), borrow_watch(&b->target.part)};
	return (permit & ALLOWS(update)) != 0 && permit_holds(b, permit);
}

static int leave_and_lend(struct bound *b, enum reason why)
{
	lend(b);
	return leave_with(b->family->worker, why);
}

COLD int note_lost_swap(struct bound *b)
{
	if (__atomic_add_fetch(&b->handle->misses, 1, __ATOMIC_RELAXED) % CONTENDED_MISSES != 0)
		return SHMETRICS_OK;
	enter();
	note_lost_swaps(b->handle);
	leave_and_lend(b, ACCEPTED);
	return SHMETRICS_OK;
}

/*
 * Returns false, having changed nothing, if the cell is not writable. It calls nothing:
 * registers saved for a call are stores, which the swap would have to wait for.
 */
INLINE bool write_cell(const struct cells *c, size_t i, cell_change *change, double operand, bool *lost)
{
	for (;;) {
		uint64_t old = cells_load(c, i);
		if (!watch_holds(c->record) || !watch_holds(c->part))
			return false;
		if (USUALLY(cells_swap(c, i, old, change(old, operand))))
			return true;
		*lost = true;
	}
}

/*
 * Clears an idle mark that came between a write's check and its swap. It returns false if the
 * record expired while the writer was paused. What was written to a replaced file is carried over.
 */
COLD bool kept_update(const struct bound *b, struct watch state)
{
	struct segment *seg = segment_of(b->family);
	struct cells c = {.record = state};
	enter();
	bool kept = !seg_holds_cells(seg, &c) || seg_touch(seg, seg_record_of_cells(seg, &c));
	leave();
	return kept;
}

COLD int clear_idle_mark(const struct bound *b, struct watch state)
{
	(void)kept_update(b, state);
	return SHMETRICS_OK;
}

COLD int count_in_window_locked(struct bound *b, double value)
{
	enter();
	return leave_and_lend(b, count_in_window(b->handle, value) ? ACCEPTED : refuse(b->family, SEGMENT_FULL));
}

NOINLINE int finish_in_window(struct bound *b, double value)
{
	return count_in_known_chunk(b->handle, value) ? SHMETRICS_OK : count_in_window_locked(b, value);
}

/* Ends an observation whose count and sum are written. */
INLINE int end_observation(struct bound *b, double value) { return GET(b->family->step_millis) == 0 ? SHMETRICS_OK : finish_in_window(b, value); }

COLD int end_disturbed_observation(struct bound *b, struct watch state, double value, bool lost)
{
	if (!watch_holds(state))
		clear_idle_mark(b, state);
	else if (lost)
		note_lost_swap(b);
	return end_observation(b, value);
}

/* The sum goes to the record that took the count, even if the series has another now. */
COLD int finish_sum(struct bound *b, struct watch state, double value)
{
	struct segment *seg = segment_of(b->family);
	enter();
	finish_in_record(seg, seg_record_of_cells(seg, &(struct cells){.record = state}), CELL_SUM, float_plus, value);
	leave();
	return end_observation(b, value);
}

static enum reason apply(struct series *handle, enum update update, double operand)
{
	if (!suits(handle->family, update))
		return refuse(handle->family, BAD_VALUE);
	if (update == COUNTER_ADD)
		return add_count(handle, operand);
	if (update == OBSERVE)
		return observe(handle, operand);
	enum reason why = write_gauge(handle, (struct gauge_update){.value = operand, .is_set = update == GAUGE_SET});
	return why == ACCEPTED ? why : refuse(handle->family, why);
}

COLD int update_locked(struct bound *b, enum update update, double operand, const struct exemplar_labels *labels)
{
	if (!b->handle)
		return SHMETRICS_FAILED;
	enter();
	enum reason why = apply(b->handle, update, operand);
	if (why == ACCEPTED && labels)
		why = set_exemplar(b->handle, operand, *labels);
	return leave_and_lend(b, why);
}

NOINLINE int add_to_counter(struct bound *b, double step, bool lost)
{
	struct cells c;
	if (!(step >= 0) || !borrow(b, COUNTER_ADD, &c) || !write_cell(&c, 0, count_plus, step, &lost))
		return update_locked(b, COUNTER_ADD, step, NULL);
	if (!cells_record_live(&c))
		return clear_idle_mark(b, c.record);
	return lost ? note_lost_swap(b) : SHMETRICS_OK;
}

/*
 * One try at add_to_counter with a step of 1, in so few registers that none need be saved.
 * It looks at the permit again only before the swap. Until then it merely reads, and
 * whatever a copy has once pointed to stays mapped.
 */
INLINE int increment(struct bound *b)
{
	uint64_t permit = __atomic_load_n(&b->permit, __ATOMIC_ACQUIRE);
	if (SELDOM((permit & ALLOWS(COUNTER_ADD)) == 0))
		return add_to_counter(b, 1, false);
	uint64_t *cell = GET(b->target.cells);
	uint64_t salt = GET(b->target.salt);
	uint64_t word = load(cell);
	struct watch state = borrow_watch(&b->target.record);
	bool writable = USUALLY(watch_holds(state)) && USUALLY(watch_holds(borrow_watch(&b->target.part)));
	if (SELDOM(!writable) || SELDOM(!permit_holds(b, permit)) || SELDOM((word ^ salt) >= WHOLE_LIMIT / 2))
		return add_to_counter(b, 1, false);
	FAILPOINT("write/before-swap");
	if (SELDOM(!compare_and_swap(cell, word, ((word ^ salt) + 1) ^ salt)))
		return add_to_counter(b, 1, true);
	return USUALLY(watch_holds(state)) ? SHMETRICS_OK : clear_idle_mark(b, state);
}

INLINE bool is_kept(const struct bound *b, const struct cells *c) { return cells_record_live(c) || kept_update(b, c->record); }

INLINE int set_gauge(struct bound *b, double value)
{
	bool lost = false; /* a gauge is one cell however contended, or setting it would have no meaning */
	struct cells c;
	bool written = borrow(b, GAUGE_SET, &c) && !GET(b->handle->holding->has_steps) && cells_load(&c, 0) != WITHDRAWN &&
		write_cell(&c, 0, replace, value, &lost);
	if (!written || !cells_writable(&c)) /* it is made again, as in set_base */
		return update_locked(b, GAUGE_SET, value, NULL);
	PUT(b->handle->holding->base, float_bits(value));
	return SHMETRICS_OK;
}

/* Returns false, having changed nothing, if the step needs the lock. */
INLINE bool swap_step(const struct bound *b, struct cells *c, double step)
{
	if (!borrow(b, GAUGE_ADD, c))
		return false;
	const struct holding *h = b->handle->holding;
	if (step < 0 && SELDOM(holding_net(h) + step < 0) && !GET(h->is_level))
		return false;
	for (uint64_t old; cells_load_checked(c, 0, &old);) {
		double sum = float_from_bits(old) + step;
		if (SELDOM(old == WITHDRAWN || GET(h->has_lost)))
			return false;
		/* This borrows again, since the permission must belong to the same cells. */
		struct cells again;
		if (SELDOM(sum < 0) && !(borrow(b, GAUGE_BELOW_ZERO, &again) && again.cells == c->cells))
			return false;
		if (USUALLY(cells_swap(c, 0, old, float_bits(sum))))
			return true;
	}
	return false;
}

INLINE int add_to_gauge(struct bound *b, double step)
{
	struct cells c;
	if (!swap_step(b, &c, step))
		return update_locked(b, GAUGE_ADD, step, NULL);
	/* A rise is noted before the look at the record, and a fall after it. So whoever finds the record deleted never finds too little in the holding. */
	struct holding *h = b->handle->holding;
	if (step > 0)
		holding_note(h, step);
	if (USUALLY(is_kept(b, &c))) {
		if (step < 0)
			holding_note(h, step);
		return SHMETRICS_OK;
	}
	if (step > 0)
		holding_note(h, -step);
	return update_locked(b, GAUGE_ADD, step, NULL);
}

INLINE int add_observation(struct bound *b, double value)
{
	/* The sum and the state are wanted whatever the bucket, so their miss can overlap its search. */
	__builtin_prefetch(GET(b->target.cells), 1);
	bool lost = false;
	struct cells c;
	if (isnan(value) || !borrow(b, OBSERVE, &c) || !write_cell(&c, CELL_FIRST_BUCKET + bucket_of(b->buckets, value), plus_one, 0, &lost))
		return update_locked(b, OBSERVE, value, NULL);
	/* A death here leaves the observation counted and out of the sum. */
	FAILPOINT("observe/before-sum");
	if (!write_cell(&c, CELL_SUM, float_plus, value, &lost))
		return finish_sum(b, c.record, value);
	if (SELDOM(!cells_record_live(&c) || lost))
		return end_disturbed_observation(b, c.record, value, lost);
	return end_observation(b, value);
}

INLINE int update_unlocked(struct bound *b, enum update update, double operand)
{
	if (update == COUNTER_ADD)
		return USUALLY(float_bits(operand) == float_bits(1)) ? increment(b) : add_to_counter(b, operand, false);
	if (update == OBSERVE)
		return add_observation(b, operand);
	return update == GAUGE_ADD ? add_to_gauge(b, operand) : set_gauge(b, operand);
}

/* A forked child finds both words zero. So it has no timer, and its duties are due. */
INLINE bool has_timer(void) { return __atomic_load_n(&process->has_timer, __ATOMIC_ACQUIRE); }
INLINE bool duties_are_due(void) { return wall_second() != __atomic_load_n(&process->duties_second, __ATOMIC_ACQUIRE); }

/* Reading the clock is a call, for which a host with a timer should not have to save registers. */
NOINLINE int update_by_clock(struct bound *b, enum update update, double operand)
{
	return duties_are_due() ? update_locked(b, update, operand, NULL) : update_unlocked(b, update, operand);
}

INLINE int update_series(shmetrics_series *s, enum update update, double operand)
{
	return USUALLY(has_timer()) ? update_unlocked(bound_of(s), update, operand) : update_by_clock(bound_of(s), update, operand);
}

int shmetrics_counter_add(shmetrics_series *s, double step) { return update_series(s, COUNTER_ADD, step); }
int shmetrics_gauge_add(shmetrics_series *s, double step) { return update_series(s, GAUGE_ADD, step); }
int shmetrics_gauge_set(shmetrics_series *s, double value) { return update_series(s, GAUGE_SET, value); }
int shmetrics_observe(shmetrics_series *s, double value) { return update_series(s, OBSERVE, value); }

int shmetrics_add_observations(shmetrics_series *s, size_t bucket, uint32_t count, double sum)
{
	struct bound *b = bound_of(s);
	if (!b->handle)
		return SHMETRICS_FAILED;
	enter();
	return leave_and_lend(b, suits(b->family, OBSERVE) ? add_observations(b->handle, bucket, count, sum) : refuse(b->family, BAD_VALUE));
}

int shmetrics_take_back(shmetrics_series *s, double value, const uint32_t *buckets, size_t bucket_count)
{
	struct bound *b = bound_of(s);
	if (!b->handle)
		return SHMETRICS_FAILED;
	enter();
	bool is_out = take_back(b->handle, (struct own_counts){value, buckets, bucket_count});
	leave();
	return is_out ? SHMETRICS_OK : SHMETRICS_FAILED;
}

int shmetrics_counter_add_with_exemplar(shmetrics_series *s, double step, const shmetrics_text *names, const shmetrics_text *values, size_t count)
{
	return update_locked(bound_of(s), COUNTER_ADD, step, &(struct exemplar_labels){names, values, count});
}

int shmetrics_observe_with_exemplar(shmetrics_series *s, double value, const shmetrics_text *names, const shmetrics_text *values, size_t count)
{
	return update_locked(bound_of(s), OBSERVE, value, &(struct exemplar_labels){names, values, count});
}

int shmetrics_bind(shmetrics_metric metric, const shmetrics_text *values, size_t count, shmetrics_series *s)
{
	struct family *f = family_of(metric);
	struct buffer list = {0};
	enum reason refusal = encode_values(f, values, count, &list);
	struct series *handle = new_series(f, refusal == ACCEPTED ? buffer_text(&list) : text_of(""));
	buffer_free(&list);
	struct bound *b = bound_of(s);
	*b = (struct bound){.buckets = f->buckets, .family = f, .handle = handle};
	if (!handle)
		return SHMETRICS_FAILED;
	handle->refusal = refusal;
	enter();
	enum reason why = rebind(handle);
	leave_and_lend(b, ACCEPTED);
	return why == ACCEPTED ? SHMETRICS_OK : SHMETRICS_UNBOUND;
}

int shmetrics_revive(shmetrics_series *s)
{
	struct bound *b = bound_of(s);
	struct cells c;
	if ((has_timer() || !duties_are_due()) && borrow(b, REVIVE, &c) && cells_writable(&c))
		return SHMETRICS_OK;
	if (!b->handle)
		return SHMETRICS_FAILED;
	enter();
	revive(b->handle);
	return leave_and_lend(b, ACCEPTED);
}

int shmetrics_release(shmetrics_series *s)
{
	free_series(bound_of(s)->handle);
	*bound_of(s) = (struct bound){0};
	return SHMETRICS_OK;
}
