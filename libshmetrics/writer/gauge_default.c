/* The gauges whose definition is a shared one's: default gauges and plain shared gauges. */

#include <stdlib.h>

#include "writer.h"

void choose_default(struct family *f, bool has_no_mode)
{
	f->gauge->is_default = f->definition.type == SHMETRICS_GAUGE && has_no_mode && !has_suffix(f->definition.name, text_of(TIMESTAMP_SUFFIX));
}

static error_code update_claim(struct series *s, struct extension e, uint64_t flags, struct claimed_base *base)
{
	struct segment *seg = segment_of(s->family);
	struct cells cells = seg_cells_even_if_idle(seg, e);
	for (uint64_t old; cells_load_checked(&cells, CELL_CLAIM, &old);) {
		uint64_t next = old | flags;
		if (!is_lasting(next)) /* two programs would otherwise keep taking it from each other */
			next = claim_with_program(next, s->family->worker->identity.program);
		if (next == old || cells_swap(&cells, CELL_CLAIM, old, next)) {
			*base = (struct claimed_base){seg_cells_while(seg, s->record, e, next), next};
			return ERR_NONE;
		}
	}
	return ERR_GONE;
}

/*
 * A plain shared gauge makes no claim, and makes another program's claim lasting.
 * A default gauge that has no room for a claim is written as a plain one.
 */
error_code claim(struct series *s, uint64_t flags, struct claimed_base *base)
{
	struct family *f = s->family;
	*base = (struct claimed_base){.cells = seg_cells_until_extended(segment_of(f), s->record)};
	bool created;
	if (!f->gauge->is_default) {
		flags = CLAIM_LASTING;
		if (claim_of(segment_of(f), s->record) == 0)
			return ERR_NONE;
	} else if (has_suffix(f->definition.name, text_of(INFO_SUFFIX))) {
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
	if ((base->claim & CLAIM_HAS_SHARES) == 0)
		return ERR_NONE;
	/* Programs set zero to declare a series, which must leave what other workers have under way. */
	bool only_own = value == 0 && !is_lasting(base->claim);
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

/* Steps go to the worker's share. They go to the base if the series is lasting or has no claim, or if there is no room for a share. */
error_code bind_default_steps(struct series *s, double step, bool *applied)
{
	struct claimed_base base;
	error_code err = claim(s, CLAIM_HAS_SHARES, &base);
	if (err)
		return err;
	if (base.claim != 0 && !is_lasting(base.claim)) {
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
