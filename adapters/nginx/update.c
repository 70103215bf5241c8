//go:build linux

/*
 * The update of a bound series: the three steps of shm.Cells, on the cells that
 * internal/schema lays out. Whatever else may be needed is left to goUpdate.
 */

#include <string.h>

#include "_cgo_export.h"

enum { CELL_SUM = 0, CELL_FIRST_BUCKET = 1 };

#define WHOLE_LIMIT (UINT64_C(1) << 63)

static inline double as_float(uint64_t bits)
{
	double f;
	memcpy(&f, &bits, sizeof f);
	return f;
}

static inline uint64_t as_bits(double f)
{
	uint64_t bits;
	memcpy(&bits, &f, sizeof bits);
	return bits;
}

/* count_plus is schema.Count.Plus. */
static inline uint64_t count_plus(uint64_t count, double step)
{
	if (count < WHOLE_LIMIT / 2 && step < 0x1p62 && step == (double)(int64_t)step)
		return count + (uint64_t)(int64_t)step;
	double value = count < WHOLE_LIMIT ? (double)(int64_t)count : as_float(count - WHOLE_LIMIT);
	return WHOLE_LIMIT | as_bits(value + step);
}

static inline uint64_t plus_one(uint64_t count, double unused) { return (void)unused, count + 1; }
static inline uint64_t float_plus(uint64_t bits, double step) { return as_bits(as_float(bits) + step); }
static inline uint64_t replace(uint64_t unused, double value) { return (void)unused, as_bits(value); }

/* Sequentially consistent, as in Go: on arm64 a weaker load of the cell could follow those of the watches. */
static inline uint64_t load(const uint64_t *word) { return __atomic_load_n(word, __ATOMIC_SEQ_CST); }

/* Returns false, having changed nothing, if the cell is not writable or is contended. */
static inline __attribute__((always_inline)) bool
write_cell(shmetrics_series *s, size_t i, uint64_t (*next)(uint64_t, double), double operand)
{
	uint64_t *cell = &s->cells[i], salt = s->salt;
	do {
		uint64_t old = load(cell);
		if (load(s->watch[0]) != s->want[0] || load(s->watch[1]) != s->want[1])
			return false;
		/* What a failed swap leaves in old is unchecked, so the loop loads it again. */
		if (__atomic_compare_exchange_n(cell, &old, next(old ^ salt, operand) ^ salt, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
			return true;
	} while (--s->patience > 0);
	return false;
}

/* Returns the first bucket whose bound is at least value, with no branch that depends on it. */
static inline size_t bucket_of(const shmetrics_series *s, double value)
{
	size_t first = 0;
	for (size_t n = s->bound_count + 1; n > 1; n -= n / 2)
		first += s->bounds[first + n / 2 - 1] < value ? n / 2 : 0;
	return first;
}

static inline bool bound(const shmetrics_series *s) { return s->cells && !shmetrics_forked; }

static __attribute__((cold)) int leave_to_go(shmetrics_series *s, int update, double operand)
{
	return shmetrics_forked ? SHMETRICS_FORKED : goUpdate(s, update, operand);
}

int shmetrics_counter_add(shmetrics_series *s, double step)
{
	if (bound(s) && step >= 0 && write_cell(s, 0, count_plus, step))
		return SHMETRICS_OK;
	return leave_to_go(s, COUNTER_ADD, step);
}

int shmetrics_gauge_add(shmetrics_series *s, double step)
{
	if (bound(s) && write_cell(s, 0, float_plus, step))
		return SHMETRICS_OK;
	return leave_to_go(s, GAUGE_ADD, step);
}

int shmetrics_gauge_set(shmetrics_series *s, double value)
{
	if (bound(s) && write_cell(s, 0, replace, value))
		return SHMETRICS_OK;
	return leave_to_go(s, GAUGE_SET, value);
}

int shmetrics_observe(shmetrics_series *s, double value)
{
	/* The sum and the state are wanted whatever the bucket, so their miss can overlap its search. */
	__builtin_prefetch(s->cells, 1);
	if (!bound(s) || value != value || !write_cell(s, CELL_FIRST_BUCKET + bucket_of(s, value), plus_one, 0))
		return leave_to_go(s, OBSERVE, value);
	/* The observation is counted now. A death here leaves it out of the sum. */
	if (!write_cell(s, CELL_SUM, float_plus, value))
		return leave_to_go(s, FINISH_SUM, value);
	return SHMETRICS_OK;
}
