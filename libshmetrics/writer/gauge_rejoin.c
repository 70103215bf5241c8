/* A worker that joins the same file again, or a copy, finds its lasting share there under its old id, as a dead worker's. */

#include <math.h>
#include <stdlib.h>

#include "writer.h"

static bool is_total(const struct stored_share *share) { return share_lasts(share) && share->replaces != 0; }

/* Returns the worker's old share, unless that is gone or part of a total. */
static const struct stored_share *unfolded_share(const struct stored_shares *all, uint64_t old_id)
{
	for (size_t i = 0; i < all->len; i++) {
		const struct stored_share *share = &all->items[i];
		if (share->e.tag == old_id && share->is_lasting && !share->replaced && share->replaces == 0)
			return share;
	}
	return NULL;
}

/* Reports whether a total has taken in the old share. A copy may be older than that share, and then has only earlier workers. */
static bool is_folded(const struct stored_shares *all, const struct segment *old)
{
	for (size_t i = 0; i < all->len; i++) {
		const struct stored_share *share = &all->items[i];
		if (is_total(share) && (old->lost_locks || MAX(share->e.tag, share->replaces) >= old->self_id))
			return true;
	}
	return false;
}

/* Withdraws the old share if it can, and returns what the series still counts of it. */
static double withdraw_old_share(struct series *s, const struct segment *old, double own, bool may_be_folding)
{
	struct segment *seg = segment_of(s->family);
	struct stored_shares all = shares_of(seg, s->record);
	const struct stored_share *share = unfolded_share(&all, old->self_id);
	double counted = 0;
	if (!share)
		counted = is_folded(&all, old) ? own : 0;
	else if (!may_be_folding)
		withdraw_stored_share(seg, share);
	else if (!share->withdrawn)
		counted = share->number;
	free(all.items);
	return counted;
}

/* Takes an amount out of a sum, by a share under an id that no worker will have. The sweeper folds it like a dead worker's. */
static void cancel(struct series *s, double amount)
{
	uint64_t id = __atomic_add_fetch(&segment_of(s->family)->words[H_LAST_WORKER], 1, __ATOMIC_SEQ_CST);
	uint64_t cells[LASTING_SHARE_CELLS] = {float_bits(-amount), s->family->worker->identity.program};
	struct extension share;
	bool created;
	(void)extend_gauge(s, KIND_SHARE, id, cells, LENGTH(cells), &share, &created);
}

void take_back_lasting_share(struct series *s, const struct segment *old, double own)
{
	struct segment *seg = segment_of(s->family);
	int mode = s->family->gauge->named_mode;
	if (!has_lasting_shares(s->family) || seg_worker_alive(seg, old->self_id) || enter_record(s) != ACCEPTED)
		return;
	/* A running sweep may have read the share, and be about to put it into a total, or a total into it. */
	struct freer sweep_lock;
	bool is_locked = freer_begin(&sweep_lock, seg);
	double counted = withdraw_old_share(s, old, own, !is_locked && mode != SHMETRICS_EVERY_PROCESS);
	if (is_locked)
		freer_end(&sweep_lock);
	if (mode == SHMETRICS_SUM && counted != 0 && isfinite(counted))
		cancel(s, counted);
	/* A death here loses the share, as one during any move does. */
	FAILPOINT("carry/before-share");
}
