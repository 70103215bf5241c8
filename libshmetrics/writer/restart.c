/*
 * The start word is starts<<2 | pending. A worker that asks to clear, and finds nobody
 * running, sets pending. Every worker that starts while it is set does the whole
 * clearing itself. So nobody waits, and a killed worker's job is finished by the next.
 */

#include <stdlib.h>

#include "writer.h"

static int start_pending(uint64_t word) { return word > MAX_START_WORD || (word & 3) > CLEAR_ALL ? CLEAR_NOTHING : (int)(word & 3); }
static uint64_t start_next(uint64_t word, int pending) { return (((word >> 2) + 1) << 2 & MAX_START_WORD) | (uint64_t)pending; }

struct clearing {
	struct segment *seg;
	uint64_t word; /* the start word for which it is done */
	struct known_family { family_id id; record record; bool doomed; } *families;
	size_t len, capacity;
	uint64_t joins;
	bool stopped;
};

/* What is listed after the word has changed may be the new run's. */
static bool still_pending(const struct clearing *c) { return !c->stopped && load(seg_shared_word(c->seg, WORD_START)) == c->word; }

static void note_family(void *context, record r)
{
	struct clearing *c = context;
	family_id id;
	if (!family_of_record(c->seg, r, &id))
		return;
	struct definition d = {0};
	bool doomed = !read_definition(c->seg, r, &d) && (start_pending(c->word) == CLEAR_ALL || d.type == SHMETRICS_GAUGE);
	buffer_free(&d.encoded);
	struct known_family *families = make_room(c->families, c->len, &c->capacity, sizeof *families);
	if (!families) {
		c->stopped = true;
		return;
	}
	c->families = families;
	c->families[c->len++] = (struct known_family){id, r, doomed};
}

static bool is_doomed(const struct clearing *c, family_id id)
{
	for (size_t i = 0; i < c->len; i++) {
		if (c->families[i].id == id)
			return c->families[i].doomed;
	}
	return start_pending(c->word) == CLEAR_ALL; /* a kill can leave series that have no family */
}

static void delete_if_doomed(void *context, record r)
{
	struct clearing *c = context;
	struct buffer key = {0};
	family_id id;
	text values;
	if (seg_key(c->seg, r, &key) && split_key(buffer_text(&key), &id, &values) && is_doomed(c, id) && still_pending(c))
		seg_delete(c->seg, r);
	buffer_free(&key);
}

/* Deletes series and their families. Operators' limits stay. */
static void clear_earlier_runs(struct segment *s, uint64_t word)
{
	struct clearing c = {.seg = s, .word = word};
	visit_buckets(s, 0, catalog_buckets(&s->layout), note_family, &c);
	if (load(&s->words[H_KEY_COUNT]) != 0) /* spares a new segment's buckets the walk */
		visit_buckets(s, catalog_buckets(&s->layout), s->layout.buckets.length, delete_if_doomed, &c);
	/* The families go last, since whoever takes over needs their types. */
	for (size_t i = 0; i < c.len; i++) {
		if (c.families[i].doomed && still_pending(&c))
			seg_delete(s, c.families[i].record);
	}
	free(c.families);
}

static void ask_to_clear(struct segment *s, int what, uint64_t run)
{
	for (;;) {
		uint64_t seen = load(seg_shared_word(s, WORD_START));
		bool same_run = run != 0 && load(seg_shared_word(s, WORD_RUN)) == run;
		if (same_run || start_pending(seen) >= what || seg_any_worker_without(s, FLAG_JOINING))
			return;
		/* A death here changes nothing. */
		FAILPOINT("start/before-pending");
		if (compare_and_swap(seg_shared_word(s, WORD_START), seen, start_next(seen, what)))
			return;
	}
}

void start(struct segment *s, int on_restart, uint64_t run)
{
	if (on_restart != CLEAR_NOTHING)
		ask_to_clear(s, on_restart, run);
	/* After pending is set, or a death in between would leave this run uncleared. */
	if (run != 0)
		store(seg_shared_word(s, WORD_RUN), run);
	/* A death here leaves the clearing to the next worker. */
	FAILPOINT("start/before-running");
	seg_set_flags(s, FLAG_MARKS_USE);
	for (;;) {
		uint64_t seen = load(seg_shared_word(s, WORD_START));
		if (start_pending(seen) != CLEAR_NOTHING)
			clear_earlier_runs(s, seen);
		FAILPOINT("start/before-done");
		if (compare_and_swap(seg_shared_word(s, WORD_START), seen, start_next(seen, CLEAR_NOTHING)))
			return;
	}
}
