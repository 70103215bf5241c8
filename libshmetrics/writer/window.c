/* Counting a summary's observations in the buckets of the window's current step. */

#include <math.h>
#include <stdlib.h>

#include "writer.h"

void follow_quantiles(struct family *f)
{
	if (f->definition.type != SHMETRICS_SUMMARY)
		return;
	register_quantiles(segment_of(f), f->record, buffer_text(&f->settings.quantiles), f->settings.cells[CELL_REGISTERED], &f->quantiles);
	__atomic_store_n(&f->step_millis, f->quantiles.window.step_millis, __ATOMIC_RELAXED);
}

/* The coarse clock is cheap enough for every observation, and a few milliseconds behind. */
static int64_t step_now(int64_t step_millis)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	int64_t millis = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
	return millis - millis % step_millis;
}

/* As schema.WindowBucketOf. */
static int32_t window_bucket_of(double value)
{
	double size = fabs(value);
	int32_t offset = SUBNORMAL_BUCKETS + (size == INFINITY);
	if (__builtin_expect(size < 0x1p-1022, false)) {
		size *= 0x1p64;
		offset = 0;
	}
	int32_t bucket = (int32_t)((float_bits(size) + (UINT64_C(1) << (WINDOW_BUCKET_SHIFT - 1))) >> WINDOW_BUCKET_SHIFT) + offset;
	return value < 0 ? -bucket : bucket;
}

/* A chunk's tag is step<<16 | index<<1 | wide. */
enum { WIDE = 1 };

static uint64_t narrow_tag(int32_t bucket, int64_t step) { return (uint64_t)step << 16 | (uint16_t)((uint32_t)bucket >> WINDOW_CHUNK_SHIFT << 1); }
static size_t chunk_cells(uint64_t tag) { return tag & WIDE ? WINDOW_CHUNK_BUCKETS : WINDOW_CHUNK_BUCKETS / NARROW_COUNTS_IN_CELL; }

/*
 * A chunk that a handle has written. Only the holder of the lock changes one, and other
 * threads may read half of each. The block's state then differs from the incarnation.
 */
struct known_chunk {
	uint64_t *block; /* NULL if there is none */
	uint64_t incarnation;
};

/* The places are for each sign's chunks, which share one only if they are 2^32 apart, and last for zero's. */
enum { PLACES_FOR_SIGN = 16, PLACE_FOR_ZERO = 2 * PLACES_FOR_SIGN };
struct chunk_cache { struct known_chunk places[PLACE_FOR_ZERO + 1]; };

static struct known_chunk *place_of(struct chunk_cache *cache, int32_t bucket)
{
	size_t place = ((uint32_t)bucket >> WINDOW_CHUNK_SHIFT) % PLACES_FOR_SIGN + (bucket < 0 ? PLACES_FOR_SIGN : 0);
	return &cache->places[bucket == 0 ? PLACE_FOR_ZERO : place];
}

static void remember(struct known_chunk *place, struct known_chunk c)
{
	__atomic_store_n(&place->incarnation, c.incarnation, __ATOMIC_RELAXED);
	__atomic_store_n(&place->block, c.block, __ATOMIC_RELAXED);
}

void forget_chunks(struct series *s)
{
	for (size_t i = 0; s->chunks && i < LENGTH(s->chunks->places); i++)
		remember(&s->chunks->places[i], (struct known_chunk){0});
}

static bool is_live(struct known_chunk c) { return load(c.block) == (c.incarnation | PHASE_LIVE); }

/* Adds one to a bucket. It returns false if the chunk has other buckets, is gone, or has a full count. */
static inline bool count_in_chunk(struct known_chunk c, uint64_t wanted, int32_t bucket)
{
	uint64_t tag = load(&c.block[BLOCK_LINK_OR_TAG]);
	if ((tag | WIDE) != (wanted | WIDE) || !is_live(c))
		return false;
	size_t cell = (uint32_t)bucket % WINDOW_CHUNK_BUCKETS;
	uint64_t one = 1;
	uint64_t full = UINT64_MAX;
	if (!(tag & WIDE)) {
		one <<= cell % NARROW_COUNTS_IN_CELL * NARROW_COUNT_BITS;
		full = one * MAX_NARROW_COUNT;
		cell /= NARROW_COUNTS_IN_CELL;
	}
	struct cells cells = {.cells = c.block + BLOCK_CELLS, .salt = c.incarnation};
	for (;;) {
		uint64_t old = cells_load(&cells, cell);
		if ((old & full) == full || !is_live(c))
			return false;
		if (cells_swap(&cells, cell, old, old + one))
			return true;
	}
}

bool count_in_known_chunk(const struct series *s, double value)
{
	/* A death here leaves the observation out of the quantiles. */
	FAILPOINT("observe/before-window");
	struct chunk_cache *cache = __atomic_load_n(&s->chunks, __ATOMIC_ACQUIRE);
	int64_t step_millis = __atomic_load_n(&s->family->step_millis, __ATOMIC_RELAXED);
	if (!cache || step_millis == 0)
		return false;
	int32_t bucket = window_bucket_of(value);
	const struct known_chunk *place = place_of(cache, bucket);
	struct known_chunk c = {__atomic_load_n(&place->block, __ATOMIC_RELAXED), __atomic_load_n(&place->incarnation, __ATOMIC_RELAXED)};
	return c.block && count_in_chunk(c, narrow_tag(bucket, step_now(step_millis)), bucket);
}

/* Reports whether a series has too many chunks that the sweeper should have freed. */
static bool has_too_many_outdated(const struct series *s, int64_t step)
{
	struct window window = s->family->quantiles.window;
	struct extensions list = {0};
	(void)seg_extensions(segment_of(s->family), s->record, &list);
	int64_t excess = 0;
	for (size_t i = 0; i < list.len; i++) {
		int64_t age = step - (int64_t)(list.items[i].tag >> 16);
		if (extension_kind(list.items[i]) == KIND_WINDOW_CHUNK)
			excess += age >= -window.step_millis && age < window.steps * window.step_millis ? -1 : 1;
	}
	free(list.items);
	return excess >= MAX_OUTDATED_CHUNKS;
}

static error_code add_gap(struct series *s)
{
	struct spec gap = {.cells = 1, .priority = s == s->family->overflow ? ESSENTIAL : URGENT};
	struct extension e;
	bool created;
	return extend(s, KIND_WINDOW_GAP, 0, gap, FOR_EXACTNESS, &e, &created);
}

/* A series first gets its KIND_WINDOW_GAP, while there is room for that. */
static error_code add_chunk(struct series *s, uint64_t tag, struct extension *e)
{
	if (has_too_many_outdated(s, (int64_t)(tag >> 16)))
		return ERR_FULL;
	struct spec counts = {.cells = chunk_cells(tag), .priority = s == s->family->overflow ? URGENT : ORDINARY};
	bool created;
	error_code err = add_gap(s);
	if (err)
		return err;
	/* A death here or later leaves at most an empty chunk. */
	FAILPOINT("window/before-chunk");
	return extend(s, KIND_WINDOW_CHUNK, tag, counts, FOR_EXACTNESS, e, &created);
}

static error_code ensure_chunk(struct series *s, uint64_t tag, struct known_chunk *c)
{
	struct segment *seg = segment_of(s->family);
	struct extension e;
	uint64_t seen;
	error_code err = seg_find_extension(seg, s->record, KIND_WINDOW_CHUNK, tag, &e, &seen);
	if (!err && e.block.at == 0)
		err = add_chunk(s, tag, &e);
	if (err)
		return err;
	*c = (struct known_chunk){&seg->words[e.block.at], e.block.incarnation};
	return e.block.cells == chunk_cells(tag) ? ERR_NONE : ERR_CORRUPT;
}

static bool mark_gap_in(struct family *f, record r)
{
	struct extension gap;
	uint64_t seen;
	if (seg_find_extension(segment_of(f), r, KIND_WINDOW_GAP, 0, &gap, &seen) || gap.block.cells != 1)
		return false;
	/* The time is taken after the cell's load, so a writer that was paused puts back no earlier step. */
	struct cells cells = seg_cells_even_if_idle(segment_of(f), gap);
	for (uint64_t old; cells_load_checked(&cells, 0, &old);) {
		if (cells_swap(&cells, 0, old, (uint64_t)step_now(f->step_millis)))
			return true;
	}
	return false;
}

/* Tells readers that the current step lacks an observation. A series with no room even for that marks its whole family. */
static void mark_gap(struct series *s)
{
	/* A death here leaves the observation out of the quantiles, as one before its bucket does. */
	FAILPOINT("window/before-gap");
	struct family *f = s->family;
	if (!mark_gap_in(f, s->record) && seg_alive(segment_of(f), s->record) && is_current(f->worker, f->attachment))
		mark_gap_in(f, f->record);
}

void leave_out_of_window(struct series *s)
{
	if (s->family->step_millis != 0 && series_current(s) && add_gap(s) != ERR_GONE)
		mark_gap(s);
}

bool count_in_window(struct series *s, double value)
{
	if (s->family->step_millis == 0 || !series_current(s) || count_in_known_chunk(s, value))
		return true;
	int32_t bucket = window_bucket_of(value);
	struct known_chunk c;
	for (bool is_full = false;;) {
		uint64_t tag = narrow_tag(bucket, step_now(s->family->step_millis)) | (is_full ? WIDE : 0);
		error_code err = ensure_chunk(s, tag, &c);
		if (err == ERR_GONE)
			return true; /* the count went with the record */
		if (err) {
			mark_gap(s);
			return false;
		}
		if (count_in_chunk(c, tag, bucket))
			break;
		is_full = is_live(c);
		if (is_full && (tag & WIDE))
			return true; /* only damage fills a wide count, and readers report it */
	}
	if (!s->chunks)
		__atomic_store_n(&s->chunks, calloc(1, sizeof *s->chunks), __ATOMIC_RELEASE);
	if (s->chunks)
		remember(place_of(s->chunks, bucket), c);
	return true;
}
