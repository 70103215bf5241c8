/*
 * A worker clears before it counts as running. So workers that start together each do the whole
 * clearing, nobody waits, and a killed worker's job is finished by the next. A slow one stops as
 * soon as another is running: what it finds from then on may be the new run's.
 */

#include <stdlib.h>

#include "writer.h"

void start(struct segment *s, struct identity who)
{
	/* A death until here leaves the clearing to the program's next worker. */
	FAILPOINT("start/before-run");
	if (who.run != 0)
		set_latest_run(s, who.program, who.run);
	FAILPOINT("start/before-running");
	seg_set_flags(s, program_flags(who.program));
}

/* A worker of an unknown program may be a sibling. */
static bool is_sibling(int slot, uint32_t flags, const void *own_program)
{
	(void)slot;
	program_id program = program_of_flags(flags);
	return (flags & FLAG_JOINING) == 0 && (program == *(const program_id *)own_program || program == 0);
}

/* The one definition of a restart: none of the program's workers is running, and this run is new. */
static bool is_restart(const struct segment *s, struct identity who)
{
	return !seg_any_worker(s, is_sibling, &who.program) && !is_latest_run(s, who.program, who.run);
}

/* A family whose series a clearing looks at. */
struct cleared_family {
	family_id id;
	record record;
	uint64_t stamp;
	bool is_live_gauge;
	bool is_clearable; /* clear_on_restart covers the family's type, and no live worker has the family */
	bool whole; /* clear_on_restart takes the family; otherwise only the program's default gauges go */
	bool is_used; /* by a live worker of another program */
	bool kept_series;
};

struct clearing {
	struct segment *seg;
	struct identity who;
	int what;
	struct users users;
	struct cleared_family *families; /* by id */
	size_t len, capacity;
	uint64_t slots; /* the digest for which restart holds */
	bool restart;
	/* The family of the record that is being looked at. family is NULL if the clearing does not know it. */
	family_id id;
	struct cleared_family *family;
};

static bool still_restart(struct clearing *c)
{
	uint64_t slots = seg_slots_digest(c->seg);
	if (c->restart && slots != c->slots) {
		c->slots = slots;
		c->restart = is_restart(c->seg, c->who);
	}
	return c->restart;
}

static void choose_family(void *context, record r)
{
	struct clearing *c = context;
	struct definition d = {0};
	bool known = !read_definition(c->seg, r, &d);
	buffer_free(&d.encoded);
	if (!known)
		return;
	uint64_t stamp = family_cell(c->seg, r, CELL_REGISTERED);
	uint64_t program = family_cell(c->seg, r, CELL_PROGRAM);
	bool asked = c->what == CLEAR_ALL || (c->what == CLEAR_GAUGES && d.type == SHMETRICS_GAUGE);
	bool may_be_whole = asked && (program == c->who.program || program == 0);
	if (!may_be_whole && (d.type != SHMETRICS_GAUGE || (!asked && d.mode != SHARED)))
		return;
	bool is_used = users_have(&c->users, c->seg, r);
	struct cleared_family *families = make_room(c->families, c->len, &c->capacity, sizeof *families);
	if (!families)
		return;
	c->families = families;
	c->families[c->len++] = (struct cleared_family){d.id, r, stamp, d.mode != SHARED, asked && !is_used, may_be_whole && !is_used, is_used, false};
}

static bool same_registration(const struct clearing *c)
{
	return seg_alive(c->seg, c->family->record) && family_cell(c->seg, c->family->record, CELL_REGISTERED) == c->family->stamp;
}

/* Reports whether a gauge's value is a Unix time within the series' life. Alerts measure the age of such a value, so it must stay. */
static bool holds_time_of_write(const struct segment *s, record r)
{
	double value = float_from_bits(family_cell(s, r, 0));
	int64_t earliest = clock_created(family_cell(s, r, 1)) / 1000 - CLOCK_SLACK;
	int64_t latest = unix_micros() / SECOND + CLOCK_SLACK;
	return value >= (double)earliest && value <= (double)latest;
}

static bool others_hold_a_part(const struct clearing *c, const struct gauge_parts *g)
{
	bool has_added = g->retired != 0;
	for (size_t i = 0; i < g->len; i++) {
		const struct default_share *share = &g->shares[i];
		if (share->program != c->who.program && (share->number != 0 || seg_worker_alive(c->seg, share->e.tag)))
			return true;
		has_added |= share->number != 0;
	}
	/* The series may be a queue that another program has yet to take from. Until then the old shares do not count. */
	return has_added && c->family->is_used;
}

/* Ends what the program's earlier runs left in a series that other programs may have a part in. */
static void withdraw_lasting_shares(struct clearing *c, record r)
{
	struct stored_shares all = shares_of(c->seg, r);
	for (size_t i = 0; i < all.len; i++) {
		if (!all.items[i].is_lasting || all.items[i].program != c->who.program || !still_restart(c))
			continue;
		/* A death here leaves the other shares to the program's next worker. */
		FAILPOINT("restart/before-withdraw");
		withdraw_stored_share(c->seg, &all.items[i]);
	}
	free(all.items);
}

static bool has_lasting_share(const struct clearing *c, record r)
{
	struct stored_shares all = shares_of(c->seg, r);
	bool found = !all.whole;
	for (size_t i = 0; i < all.len; i++)
		found |= share_lasts(&all.items[i]);
	free(all.items);
	return found;
}

/* Reports whether an earlier run of this program left a series, and nobody else holds a part of it. */
static bool is_stale(const struct clearing *c, record r)
{
	if (!c->family) /* a kill can leave series that have no family */
		return c->what == CLEAR_ALL && find_family(c->seg, c->id).at == 0;
	uint64_t claim = claim_of(c->seg, r);
	if ((claim & CLAIM_KEPT) != 0 && !is_shared(claim))
		return c->family->is_clearable && claim_program(claim) == c->who.program;
	if (c->family->is_live_gauge && has_lasting_share(c, r))
		return false;
	if (c->family->whole)
		return same_registration(c);
	struct gauge_parts parts = gauge_parts_of(c->seg, r);
	bool stale = claim_program(parts.claim) == c->who.program && !is_shared(parts.claim) && !holds_time_of_write(c->seg, r) && !others_hold_a_part(c, &parts);
	free(parts.shares);
	return stale;
}

static bool series_is_due(void *context, record r) { return is_stale(context, r) && still_restart(context); }
static bool family_is_due(void *context, record r) { return (void)r, same_registration(context) && still_restart(context); }

static void visit(void *context, record r)
{
	struct clearing *c = context;
	/* Only a series' key starts with an id, and so has the first byte's top bit set. */
	c->id = seg_key_start(c->seg, r);
	if (r.cells == 0 || r.detail < sizeof c->id || (c->id & 0x80) == 0)
		return;
	c->family = c->len > 0 ? bsearch(&(struct cleared_family){.id = c->id}, c->families, c->len, sizeof *c->families, compare_ids) : NULL;
	if (!c->family && c->what != CLEAR_ALL)
		return;
	struct buffer key = {0};
	text values;
	bool is_series = seg_key(c->seg, r, &key) && split_key(buffer_text(&key), &c->id, &values);
	if (is_series && c->family && c->family->is_clearable && c->family->is_live_gauge)
		withdraw_lasting_shares(c, r);
	bool deleted = is_series && series_is_due(c, r) && delete_if(c->seg, r, series_is_due, c);
	if (c->family && deleted && !is_overflow(values)) {
		/* A death here leaves the series count high until the next sweep. */
		FAILPOINT("delete/before-count");
		count_deleted_series(c->seg, c->family->record);
	}
	if (c->family && seg_alive(c->seg, r))
		c->family->kept_series = true;
	buffer_free(&key);
}

void clear_if_restart(struct segment *s, struct identity who, int what)
{
	struct clearing c = {.seg = s, .who = who, .what = what, .slots = seg_slots_digest(s)};
	c.restart = load(&s->words[H_KEY_COUNT]) != 0 && is_restart(s, who); /* a new segment's buckets are spared the walk */
	if (!c.restart)
		return;
	c.users = other_users(s);
	visit_buckets(s, 0, catalog_buckets(&s->layout), choose_family, &c);
	if (c.len > 0)
		qsort(c.families, c.len, sizeof *c.families, compare_ids);
	if (c.len > 0 || what == CLEAR_ALL)
		visit_buckets(s, catalog_buckets(&s->layout), s->layout.buckets.length, visit, &c);
	/* The families go last, since whoever takes over needs their types. */
	for (size_t i = 0; i < c.len; i++) {
		c.family = &c.families[i];
		if (c.family->whole && !c.family->kept_series && family_is_due(&c, c.family->record))
			(void)delete_if(s, c.family->record, family_is_due, &c);
	}
	free(c.families);
}
