#include <stdlib.h>

#include "writer.h"

error_code extend_gauge(struct series *s, uint8_t kind, uint64_t tag, const uint64_t *cells, size_t count, struct extension *e, bool *created)
{
	/* Urgent, or after a reload a full segment would have no room for the new workers. The overflow series takes what finds none even so. */
	struct spec spec = {.cells = count, .init = cells, .init_len = count, .priority = s == s->family->overflow ? CRITICAL : URGENT};
	error_code err = extend(s, kind, tag, spec, FOR_EXACTNESS, e, created);
	/* A worker that registers a gauge again in a related mode keeps its share, of whatever length. */
	bool fits = !err && (e->block.cells == count || (kind == KIND_SHARE && e->block.cells > 0));
	return err || fits ? err : ERR_CORRUPT;
}

bool has_lasting_shares(const struct family *f) { return f->gauge->named_mode >= SHMETRICS_SUM && f->gauge->named_mode <= SHMETRICS_EVERY_PROCESS; }

static size_t share_length(const struct family *f, uint8_t kind)
{
	if (kind == KIND_DEFAULT_SHARE)
		return DEFAULT_GAUGE_CELLS;
	if (f->gauge->named_mode == SHMETRICS_LIVE_MOST_RECENT)
		return TIMED_SHARE_CELLS;
	return has_lasting_shares(f) ? LASTING_SHARE_CELLS : 1;
}

error_code find_share(struct series *s, uint8_t kind, uint64_t first, struct cells *cells, bool *created)
{
	const struct family *f = s->family;
	struct segment *seg = segment_of(f);
	uint64_t init[LASTING_SHARE_CELLS] = {first, f->worker->identity.program, (uint64_t)process->pid};
	if (kind == KIND_SHARE && f->gauge->named_mode == SHMETRICS_LIVE_MOST_RECENT)
		init[CELL_SHARE_TIME] = (uint64_t)unix_micros();
	struct extension share;
	error_code err = extend_gauge(s, kind, seg->self_id, init, share_length(f, kind), &share, created);
	if (!err)
		*cells = seg_extension_cells(seg, s->record, share);
	return err;
}

void set_share_time(struct series *s, uint64_t time)
{
	struct segment *seg = segment_of(s->family);
	struct extension share;
	uint64_t seen;
	if (!seg_find_extension(seg, s->record, KIND_SHARE, seg->self_id, &share, &seen) && share.block.cells == TIMED_SHARE_CELLS)
		finish_in_extension(seg, s->record, share, CELL_SHARE_TIME, time);
}

error_code set_share(struct series *s, double value, struct cells *cells)
{
	bool created;
	error_code err = find_share(s, KIND_SHARE, float_bits(value), cells, &created);
	if (!err && !created && !change_cell(cells, CELL_SHARE_VALUE, replace, value))
		err = ERR_GONE;
	if (err || s->family->gauge->named_mode != SHMETRICS_LIVE_MOST_RECENT)
		return err;
	/* A death here ends the share anyway. */
	set_share_time(s, (uint64_t)unix_micros());
	*cells = (struct cells){0};
	return ERR_NONE;
}

static bool any_live_share(const struct segment *seg, const struct stored_shares *all)
{
	for (size_t i = 0; i < all->len; i++) {
		if (!all->items[i].withdrawn && seg_worker_alive(seg, all->items[i].e.tag))
			return true;
	}
	return false;
}

/* Reports whether a series has a withdrawn share, and no other share that counts. */
static bool all_withdrawn(void *segment, record r)
{
	struct stored_shares all = shares_of(segment, r);
	bool withdrawn = false;
	bool lasts = false;
	for (size_t i = 0; i < all.len; i++) {
		withdrawn |= all.items[i].withdrawn;
		lasts |= share_lasts(&all.items[i]);
	}
	bool ended = withdrawn && !lasts && !any_live_share(segment, &all);
	free(all.items);
	return ended;
}

static uint64_t withdrawn(uint64_t old, double unused) { return (void)old, (void)unused, WITHDRAWN; }

void withdraw_stored_share(struct segment *seg, const struct stored_share *share)
{
	struct cells cells = seg_cells_even_if_idle(seg, share->e);
	(void)change_cell(&cells, CELL_SHARE_VALUE, withdrawn, 0);
}

/* The last live worker to withdraw takes the dead workers' shares along. Until then, a live share may be the other half of one. */
static void withdraw_lasting_shares(struct segment *seg, record r)
{
	struct stored_shares all = shares_of(seg, r);
	bool is_last = !any_live_share(seg, &all);
	for (size_t i = 0; is_last && i < all.len; i++) {
		if (!all.items[i].is_lasting || all.items[i].withdrawn)
			continue;
		/* A death here leaves the other shares on the page. */
		FAILPOINT("withdraw/before-dead-share");
		withdraw_stored_share(seg, &all.items[i]);
	}
	free(all.items);
}

static void withdraw_share(struct family *f, record r)
{
	struct segment *seg = segment_of(f);
	struct cells share;
	bool created;
	/* Even a worker that has only bound the series leaves a withdrawn share, which takes a sum of zero off the page. */
	if (!find_share(&(struct series){.family = f, .record = r}, KIND_SHARE, WITHDRAWN, &share, &created)) {
		while (seg_touch(seg, r) && !change_cell(&share, 0, withdrawn, 0))
			continue;
	}
	withdraw_lasting_shares(seg, r);
	/* A death here, or a sweep under way, leaves a hidden series for the sweeper to delete. */
	FAILPOINT("withdraw/before-delete");
	struct freer sweep_lock;
	if (!all_withdrawn(seg, r) || !freer_begin(&sweep_lock, seg))
		return;
	if (delete_if(seg, r, all_withdrawn, seg))
		count_deleted_series(seg, f->record);
	freer_end(&sweep_lock);
}

void withdraw(struct family *f, text values)
{
	if (f->definition.mode == SHARED || live_record(f))
		return;
	withdraw_overflowed_steps(f, values);
	struct holding *h = find_holding(f, key_hash(f, values));
	if (h)
		holding_lose(h);
	struct buffer key = {0};
	record r;
	append_stored_key(&key, f, values);
	if (!key.failed && !seg_lookup(segment_of(f), buffer_text(&key), &r))
		withdraw_share(f, r);
	buffer_free(&key);
}
