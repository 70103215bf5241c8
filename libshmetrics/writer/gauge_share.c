#include <stdlib.h>

#include "writer.h"

error_code extend_gauge(struct series *s, uint8_t kind, uint64_t tag, const uint64_t *cells, size_t count, struct extension *e, bool *created)
{
	/* Urgent, or after a reload a full segment would have no room for the new workers. The overflow series takes what finds none even so. */
	struct spec spec = {.cells = count, .init = cells, .init_len = count, .priority = s == s->family->overflow ? CRITICAL : URGENT};
	error_code err = extend(s, kind, tag, spec, FOR_EXACTNESS, e, created);
	return !err && e->block.cells != count ? ERR_CORRUPT : err;
}

error_code find_share(struct series *s, uint8_t kind, uint64_t first, struct cells *cells, bool *created)
{
	struct segment *seg = segment_of(s->family);
	const uint64_t init[DEFAULT_GAUGE_CELLS] = {first, s->family->worker->identity.program};
	struct extension share;
	error_code err = extend_gauge(s, kind, seg->self_id, init, kind == KIND_SHARE ? 1 : DEFAULT_GAUGE_CELLS, &share, created);
	if (!err)
		*cells = seg_extension_cells(seg, s->record, share);
	return err;
}

/* Reports whether a series has a withdrawn share, and no live worker's other share. */
static bool all_withdrawn(void *segment, record r)
{
	struct extensions list = {0};
	(void)seg_extensions(segment, r, &list);
	bool withdrawn = false;
	bool held = false;
	for (size_t i = 0; !held && i < list.len; i++) {
		struct extension e = list.items[i];
		uint64_t share;
		if (extension_kind(e) != KIND_SHARE || seg_read(segment, e.block, 0, &share, 1))
			continue;
		withdrawn |= share == WITHDRAWN;
		held = share != WITHDRAWN && seg_worker_alive(segment, e.tag);
	}
	free(list.items);
	return withdrawn && !held;
}

static uint64_t withdrawn(uint64_t old, double unused) { return (void)old, (void)unused, WITHDRAWN; }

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
