/*
 * The updates of a bound series, which take no lock.
 *
 * The host's shmetrics_series has a copy of its handle's target, which saves a cache
 * miss. Only the holder of the lock changes the copy. Its field patience is a version
 * that is odd meanwhile, so that other threads never use half of one.
 */

#include <math.h>
#include <stdlib.h>

#include "api.h"

#define INLINE static inline __attribute__((always_inline))
#define COLD static __attribute__((cold, noinline))
#define GET(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define PUT(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)

static struct series *handle_of(const shmetrics_series *s) { return pointer_of(s->id); }

enum update { COUNTER_ADD, GAUGE_ADD, GAUGE_SET, OBSERVE };

/* An update of another type would write the wrong cells. */
static bool suits(const struct family *f, enum update update)
{
	int type = f->definition.type;
	if (update == OBSERVE)
		return type >= SHMETRICS_HISTOGRAM;
	return type == (update == COUNTER_ADD ? SHMETRICS_COUNTER : SHMETRICS_GAUGE);
}

/* The field bound_count has a bit for each update that needs no lock, above the count itself. So one cache line decides. */
#define BOUND_COUNT_MASK 0xffffU
#define ALLOWS(update) ((BOUND_COUNT_MASK + 1) << (update))

static uint32_t allowed_updates(const struct series *handle)
{
	uint32_t allowed = 0;
	for (enum update update = COUNTER_ADD; update <= OBSERVE; update++)
		if (suits(handle->family, update) && (update != GAUGE_ADD || handle->adds))
			allowed |= ALLOWS(update);
	return allowed;
}

/* Copies the handle's target into s. With none, the version stays odd. */
static void lend(shmetrics_series *s)
{
	const struct series *handle = handle_of(s);
	const struct cells *target = &handle->target;
	uint32_t changing = (uint32_t)s->patience | 1;
	PUT(s->patience, (int32_t)changing);
	if (!target->cells)
		return;
	__atomic_thread_fence(__ATOMIC_RELEASE);
	PUT(s->cells, target->cells);
	PUT(s->salt, target->salt);
	PUT(s->watch[0], target->record.word);
	PUT(s->want[0], target->record.want);
	PUT(s->watch[1], target->part.word);
	PUT(s->want[1], target->part.want);
	PUT(s->bound_count, (s->bound_count & BOUND_COUNT_MASK) | allowed_updates(handle));
	__atomic_store_n(&s->patience, (int32_t)(changing + 1), __ATOMIC_RELEASE);
}

/*
 * Gives the cells to write, or returns false if the update needs the lock. One
 * comparison finds both a new second and a fork, since a child's word is zero.
 */
INLINE bool borrow(const shmetrics_series *s, struct cells *c, uint32_t needed)
{
	if (!__atomic_load_n(&process->has_timer, __ATOMIC_ACQUIRE) && wall_second() != __atomic_load_n(&process->duties_second, __ATOMIC_ACQUIRE))
		return false;
	int32_t version = __atomic_load_n(&s->patience, __ATOMIC_ACQUIRE);
	*c = (struct cells){GET(s->cells), GET(s->salt), {GET(s->watch[0]), GET(s->want[0])}, {GET(s->watch[1]), GET(s->want[1])}};
	if ((GET(s->bound_count) & needed) != needed)
		return false;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return (version & 1) == 0 && GET(s->patience) == version;
}

static int leave_and_lend(shmetrics_series *s, enum reason why)
{
	lend(s);
	return leave_with(family_of(s->metric)->store, why);
}

COLD int note_lost_swap(shmetrics_series *s)
{
	if (__atomic_add_fetch(&handle_of(s)->misses, 1, __ATOMIC_RELAXED) % CONTENDED_MISSES != 0)
		return SHMETRICS_OK;
	enter();
	note_lost_swaps(handle_of(s));
	leave_and_lend(s, ACCEPTED);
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
		if (__builtin_expect(cells_swap(c, i, old, change(old, operand)), true))
			return true;
		*lost = true;
	}
}

/*
 * Clears an idle mark that came between a write's check and its swap. It returns false if the
 * record expired while the writer was paused. What was written to a replaced file is carried over.
 */
COLD bool kept_update(const shmetrics_series *s, struct watch state)
{
	struct segment *seg = segment_of(family_of(s->metric));
	struct cells c = {.record = state};
	enter();
	bool kept = !seg_holds_cells(seg, &c) || seg_touch(seg, seg_record_of_cells(seg, &c));
	leave();
	return kept;
}

COLD int clear_idle_mark(const shmetrics_series *s, struct watch state)
{
	(void)kept_update(s, state);
	return SHMETRICS_OK;
}

/* The sum goes to the record that took the count, even if the series has another now. */
COLD int finish_sum(const shmetrics_series *s, struct watch state, double value)
{
	struct segment *seg = segment_of(family_of(s->metric));
	enter();
	finish_in_record(seg, seg_record_of_cells(seg, &(struct cells){.record = state}), CELL_SUM, float_plus, value);
	leave();
	return SHMETRICS_OK;
}

static enum reason apply(shmetrics_series *s, enum update update, double operand)
{
	struct series *handle = handle_of(s);
	if (!suits(handle->family, update))
		return refuse(handle->family, BAD_VALUE);
	if (update == COUNTER_ADD)
		return add_count(handle, operand);
	if (update == OBSERVE)
		return observe(handle, operand);
	enum reason why = write_gauge(handle, (struct gauge_update){operand, update == GAUGE_SET});
	return why == ACCEPTED ? why : refuse(handle->family, why);
}

COLD int update_locked(shmetrics_series *s, enum update update, double operand, const struct exemplar_labels *labels)
{
	if (s->id == 0)
		return SHMETRICS_FAILED;
	enter();
	enum reason why = apply(s, update, operand);
	if (why == ACCEPTED && labels)
		why = set_exemplar(handle_of(s), operand, *labels);
	return leave_and_lend(s, why);
}

int shmetrics_counter_add(shmetrics_series *s, double step)
{
	bool lost = false;
	struct cells c;
	if (!(step >= 0) || !borrow(s, &c, ALLOWS(COUNTER_ADD)) || !write_cell(&c, 0, count_plus, step, &lost))
		return update_locked(s, COUNTER_ADD, step, NULL);
	if (!cells_record_live(&c))
		return clear_idle_mark(s, c.record);
	return lost ? note_lost_swap(s) : SHMETRICS_OK;
}

INLINE int update_gauge(shmetrics_series *s, enum update update, cell_change *change, double operand)
{
	bool lost = false; /* a gauge is one cell however contended, or setting it would have no meaning */
	struct cells c;
	bool written = borrow(s, &c, ALLOWS(update)) && write_cell(&c, 0, change, operand, &lost);
	if (written && (cells_record_live(&c) || kept_update(s, c.record)))
		return SHMETRICS_OK;
	return update_locked(s, update, operand, NULL);
}

int shmetrics_gauge_add(shmetrics_series *s, double step) { return update_gauge(s, GAUGE_ADD, float_plus, step); }
int shmetrics_gauge_set(shmetrics_series *s, double value) { return update_gauge(s, GAUGE_SET, replace, value); }

int shmetrics_observe(shmetrics_series *s, double value)
{
	/* The sum and the state are wanted whatever the bucket, so their miss can overlap its search. */
	__builtin_prefetch(GET(s->cells), 1);
	bool lost = false;
	struct cells c;
	if (isnan(value) || !borrow(s, &c, ALLOWS(OBSERVE)) ||
		!write_cell(&c, CELL_FIRST_BUCKET + bucket_of(s->bounds, GET(s->bound_count) & BOUND_COUNT_MASK, value), plus_one, 0, &lost))
		return update_locked(s, OBSERVE, value, NULL);
	/* A death here leaves the observation counted and out of the sum. */
	FAILPOINT("observe/before-sum");
	if (!write_cell(&c, CELL_SUM, float_plus, value, &lost))
		return finish_sum(s, c.record, value);
	if (!cells_record_live(&c))
		return clear_idle_mark(s, c.record);
	return lost ? note_lost_swap(s) : SHMETRICS_OK;
}

int shmetrics_counter_add_with_exemplar(shmetrics_series *s, double step, const shmetrics_text *names, const shmetrics_text *values, size_t count)
{
	return update_locked(s, COUNTER_ADD, step, &(struct exemplar_labels){names, values, count});
}

int shmetrics_observe_with_exemplar(shmetrics_series *s, double value, const shmetrics_text *names, const shmetrics_text *values, size_t count)
{
	return update_locked(s, OBSERVE, value, &(struct exemplar_labels){names, values, count});
}

int shmetrics_bind(shmetrics_metric metric, const shmetrics_text *values, size_t count, shmetrics_series *s)
{
	struct family *f = family_of(metric);
	struct buffer list = {0};
	enum reason refusal = encode_values(f, values, count, &list);
	struct series *handle = new_series(f, refusal == ACCEPTED ? buffer_text(&list) : text_of(""));
	buffer_free(&list);
	*s = (shmetrics_series){.bounds = f->bounds, .bound_count = (uint32_t)f->definition.bound_count, .patience = 1, .metric = metric, .id = (uintptr_t)handle};
	if (!handle)
		return SHMETRICS_FAILED;
	handle->refusal = refusal;
	enter();
	enum reason why = rebind(handle);
	leave_and_lend(s, ACCEPTED);
	return why == ACCEPTED ? SHMETRICS_OK : SHMETRICS_UNBOUND;
}

int shmetrics_revive(shmetrics_series *s)
{
	struct cells c;
	if (borrow(s, &c, 0) && cells_writable(&c))
		return SHMETRICS_OK;
	if (s->id == 0)
		return SHMETRICS_FAILED;
	enter();
	revive(handle_of(s));
	return leave_and_lend(s, ACCEPTED);
}

int shmetrics_release(shmetrics_series *s)
{
	free(handle_of(s));
	*s = (shmetrics_series){.patience = 1, .metric = s->metric};
	return SHMETRICS_OK;
}
