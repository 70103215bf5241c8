/* Following a file that was removed or replaced. */

#include "writer.h"

static bool owns_a_gauge(const struct family *f) { return f->definition.type == SHMETRICS_GAUGE && f->gauge == &f->own_gauge; }

/* Leaves a file that cannot be read any more. The holdings stay, so that no gauge goes below zero. */
static void leave_with_nothing(struct worker *w)
{
	if (!seg_close(&w->seg))
		report_stale_handles(w);
	for (struct family *f = w->families; f; f = f->next) {
		if (owns_a_gauge(f))
			lose_overflowed_steps(f);
	}
}

static void copy_gauges(struct segment *copy, const struct family *f)
{
	const struct holdings *all = &f->gauge->holdings;
	for (size_t i = 0; i < all->capacity; i++) {
		struct holding *h = all->by_key[i];
		if (h && holding_alive(f->worker, h)) {
			seg_copy_record(copy, segment_of(f), h->record);
			h->is_moving = true;
		}
	}
}

/* Leaves a file before there is another, and keeps what carrying its gauges needs. */
static void leave_with_gauges(struct worker *w)
{
	if (!seg_freeze(&w->seg))
		report_stale_handles(w);
	if (!w->seg.words || !seg_begin_copy(&w->detached.left, &w->seg)) {
		leave_with_nothing(w);
		return;
	}
	for (struct family *f = w->families; f; f = f->next) {
		if (owns_a_gauge(f))
			copy_gauges(&w->detached.left, f);
	}
	seg_close(&w->seg);
}

static void carry_all_gauges(struct worker *w, const struct segment *old)
{
	for (struct family *f = w->families; f; f = f->next) {
		if (!owns_a_gauge(f))
			continue;
		if (old->words)
			carry_gauges(f, old);
		else
			lose_overflowed_steps(f);
	}
}

/* Goes on in the file that is at the path now. */
static bool move(struct worker *w)
{
	if (w->seg.words && seg_truncated(&w->seg)) {
		leave_with_nothing(w); /* touching what is missing would be SIGBUS */
		report(w, SHMETRICS_LOG_WARNING, "The metrics segment %s was truncated or overwritten; leaving it", w->path);
	} else if (seg_lost_locks(&w->seg)) {
		leave_with_gauges(w);
		report(w, SHMETRICS_LOG_WARNING, "This process has closed the descriptor of the metrics segment %s; joining again", w->path);
	}
	struct segment old;
	error_code err = worker_attach(w, NULL, &old);
	if (err == ERR_FULL && w->seg.words) {
		/* A removed file keeps its room for as long as anybody maps it. */
		leave_with_gauges(w);
		report(w, SHMETRICS_LOG_WARNING, "The metrics segment %s was removed, and there is no room for another; leaving it", w->path);
		err = worker_attach(w, NULL, &old);
	}
	if (err) {
		const char *what = w->seg.words ? "The metrics segment was removed, and cannot be opened again" : "The metrics segment cannot be opened, so updates are dropped";
		report_warning(w, SHMETRICS_LOG_ERROR, what, w->failure.text);
		return false;
	}
	if (old.words) {
		report(w, SHMETRICS_LOG_WARNING, "The metrics segment %s was removed or replaced; continuing in the new one", w->path);
		report_size(w);
		/* Handles of the old file then read as deleted, and wait for the lock to bind again. */
		if (!seg_freeze(&old))
			report_stale_handles(w);
	}
	carry_all_gauges(w, old.words ? &old : &w->detached.left);
	seg_close(&old);
	catch_up(w);
	return true;
}

bool follow_file(struct worker *w)
{
	if (w->closed)
		return false;
	return (w->seg.words && !seg_lost_locks(&w->seg) && !seg_replaced(&w->seg)) || move(w);
}
