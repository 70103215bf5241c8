/* The gauges whose definition is a shared one's: default gauges and plain shared gauges. */

#include <stdlib.h>

#include "writer.h"

void choose_mode(struct family *f, int named_mode)
{
	bool follows_program = named_mode == SHMETRICS_DEFAULT_MODE && !has_suffix(f->definition.name, text_of(TIMESTAMP_SUFFIX));
	f->gauge->is_default = f->definition.type == SHMETRICS_GAUGE && (follows_program || named_mode == SHMETRICS_MOST_RECENT);
	f->gauge->named_mode = named_mode;
}

static bool is_info(const struct family *f) { return f->gauge->is_default && f->gauge->named_mode == SHMETRICS_DEFAULT_MODE && has_suffix(f->definition.name, text_of(INFO_SUFFIX)); }

static error_code update_claim(struct series *s, struct extension e, uint64_t flags, struct claimed_base *base)
{
	struct segment *seg = segment_of(s->family);
	struct cells cells = seg_cells_even_if_idle(seg, e);
	for (uint64_t old; cells_load_checked(&cells, CELL_CLAIM, &old);) {
		uint64_t next = old | flags;
		if (!is_shared(next)) /* two programs would otherwise keep taking it from each other */
			next = claim_with_program(next, s->family->worker->identity.program);
		if (next == old || cells_swap(&cells, CELL_CLAIM, old, next)) {
			*base = (struct claimed_base){seg_cells_while(seg, s->record, e, next), next};
			return ERR_NONE;
		}
	}
	return ERR_GONE;
}

/*
 * A plain shared gauge makes no claim, and makes another program's claim shared.
 * A default gauge that has no room for a claim is written as a plain one.
 */
error_code claim(struct series *s, uint64_t flags, struct claimed_base *base)
{
	struct family *f = s->family;
	*base = (struct claimed_base){.cells = seg_cells_until_extended(segment_of(f), s->record)};
	bool created;
	if (!f->gauge->is_default) {
		flags = CLAIM_SHARED;
		if (claim_of(segment_of(f), s->record) == 0)
			return ERR_NONE;
	} else if (f->gauge->named_mode == SHMETRICS_MOST_RECENT) {
		flags |= CLAIM_KEPT;
	} else if (is_info(f)) {
		/* The share comes first, or the series would look as if it had ended. */
		if (!find_share(s, KIND_DEFAULT_SHARE, 0, &(struct cells){0}, &created))
			flags |= CLAIM_INFO;
	}
	const uint64_t init[DEFAULT_GAUGE_CELLS] = {claim_with_program(flags, f->worker->identity.program)};
	struct extension e;
	error_code err = extend_gauge(s, KIND_CLAIM, 0, init, DEFAULT_GAUGE_CELLS, &e, &created);
	if (err)
		return err == ERR_GONE ? err : ERR_NONE;
	return update_claim(s, e, flags, base);
}

void inherit_gauges(struct worker *w, uint64_t parents_attachment, bool is_same_file)
{
	for (struct family *f = w->families; f; f = f->next) {
		if (f->definition.type != SHMETRICS_GAUGE)
			continue; /* a write would make the child copy the family's page */
		const struct holdings *all = &f->own_gauge.holdings;
		for (size_t i = 0; i < all->capacity; i++) {
			struct holding *h = all->by_key[i];
			if (!h)
				continue;
			record r = h->record;
			bool inherited = is_same_file && is_info(f) && h->attachment == parents_attachment && !live_record(f) && seg_alive(&w->seg, r);
			holding_clear(h);
			if (inherited && !claim(&(struct series){.family = f, .record = r}, 0, &(struct claimed_base){0}))
				holding_enter(h, w->attachment, r);
		}
		steps_forget(&f->own_gauge.overflowed);
	}
}

static void zero_cell(struct segment *seg, struct extension e, size_t cell)
{
	struct cells cells = seg_cells_even_if_idle(seg, e);
	(void)change_cell(&cells, cell, replace, 0);
}

error_code set_base(struct series *s, double value, struct claimed_base *base)
{
	error_code err = claim(s, 0, base);
	/* A death here leaves the series claimed, with its earlier value. */
	if (err || !change_cell(&base->cells, 0, replace, value))
		return ERR_GONE;
	/* The series may have got its first share, or another program's claim, while this writer was paused. */
	if (!cells_writable(&base->cells))
		return ERR_GONE;
	if ((base->claim & CLAIM_HAS_SHARES) == 0)
		return ERR_NONE;
	/* Programs first set zero to declare a series, which must leave what other workers have under way. */
	bool only_own = value == 0 && !s->holding->has_written && !is_shared(base->claim);
	struct segment *seg = segment_of(s->family);
	struct gauge_parts parts = gauge_parts_of(seg, s->record);
	/* A death from here on leaves some shares counting, as if their steps had come after the set. */
	FAILPOINT("set/before-shares");
	for (size_t i = 0; i < parts.len; i++) {
		if (!only_own || parts.shares[i].e.tag == seg->self_id)
			zero_cell(seg, parts.shares[i].e, CELL_SHARE_VALUE);
	}
	if (!only_own && parts.claim != 0)
		zero_cell(seg, parts.claimed, CELL_RETIRED);
	free(parts.shares);
	return ERR_NONE;
}

/* Reports whether the series has shares of MAX_SHARING_PROGRAMS other programs, and none of this one. */
static bool has_many_programs(const struct series *s)
{
	struct gauge_parts parts = gauge_parts_of(segment_of(s->family), s->record);
	program_id programs[MAX_SHARING_PROGRAMS];
	size_t count = 0;
	bool has_own = false;
	for (size_t i = 0; i < parts.len; i++) {
		program_id program = parts.shares[i].program;
		has_own |= program == s->family->worker->identity.program;
		size_t known = 0;
		while (known < count && programs[known] != program)
			known++;
		if (known == count && count < LENGTH(programs))
			programs[count++] = program;
	}
	free(parts.shares);
	return count == LENGTH(programs) && !has_own;
}

/* Steps go to the worker's share. They go to the base if the series is shared or has no claim, or if it can have no further share. */
error_code bind_default_steps(struct series *s, double step, bool *applied)
{
	struct claimed_base base;
	error_code err = claim(s, CLAIM_HAS_SHARES, &base);
	if (err)
		return err;
	if (base.claim != 0 && !is_shared(base.claim) && !has_many_programs(s)) {
		/* A death here leaves the series claimed, without the step. */
		FAILPOINT("step/before-share");
		bool created;
		/* The caller decides what a fall means. */
		err = find_share(s, KIND_DEFAULT_SHARE, float_bits(step > 0 ? step : 0), &s->target, &created);
		if (err == ERR_GONE)
			return err;
		if (!err) {
			s->gauge_access = STEPS_DEFAULT_SHARE;
			*applied = created && step > 0;
			return ERR_NONE;
		}
	}
	s->target = base.cells;
	s->gauge_access = STEPS_CELL;
	return ERR_NONE;
}
