/* The duties that Go gives a goroutine. Here the first call in each second does them. */

#include "writer.h"

bool duties_in_calls = true;

enum { HELPER_RETRY = 10 * SECOND };

/* As sweep.Abandoned: a family that stays idle for so long can lose its name. */
enum { ABANDONED = 15 * SECOND };

/* Bounds what a call spends on repairs that are seldom needed, in a worker with very many families. */
enum { FAMILIES_PER_SECOND = 256 };

static void forget_gauges(struct worker *w)
{
	for (struct family *f = w->families; f; f = f->next) {
		set_free(&f->own_gauge.written);
		steps_forget(&f->own_gauge.overflowed);
	}
}

/* Goes on in the file that is at the path now. */
static bool move(struct worker *w)
{
	if (w->seg.words && seg_truncated(&w->seg)) {
		/* Touching what is missing would be SIGBUS. */
		if (!seg_close(&w->seg))
			report_stale_handles(w);
		forget_gauges(w);
		report(w, SHMETRICS_LOG_WARNING, "The metrics segment %s was truncated or overwritten; leaving it", w->path);
	}
	struct segment old;
	if (worker_attach(w, CLEAR_NOTHING, 0, &old)) {
		const char *what = w->seg.words ? "The metrics segment was removed, and cannot be opened again" : "The metrics segment cannot be opened, so updates are dropped";
		report_warning(w, SHMETRICS_LOG_ERROR, what, w->failure.text);
		return false;
	}
	if (!old.words)
		return true;
	report(w, SHMETRICS_LOG_WARNING, "The metrics segment %s was removed or replaced; continuing in the new one", w->path);
	report_size(w);
	/* Handles of the old file then read as deleted, and wait for the lock to bind again. */
	if (!seg_freeze(&old))
		report_stale_handles(w);
	for (struct family *f = w->families; f; f = f->next) {
		if (f->definition.type == SHMETRICS_GAUGE && f->gauge == &f->own_gauge)
			carry_gauges(f, &old);
	}
	seg_close(&old);
	return true;
}

bool follow_file(struct worker *w)
{
	if (w->closed)
		return false;
	return (w->seg.words && !seg_replaced(&w->seg)) || move(w);
}

static bool is_idle(const struct family *f)
{
	return is_current(f->worker, f->attachment) && seg_state(segment_of(f), f->record) == (f->record.incarnation | PHASE_IDLE);
}

/* Another worker may have cleared a sweeper's idle mark already, but its time stays. */
static bool was_marked_lately(const struct family *f)
{
	if (!is_current(f->worker, f->attachment))
		return false;
	uint64_t ticks = family_cell(segment_of(f), f->record, f->record.cells - 1U) & IDLE_TICKS_MASK;
	return ticks != 0 && ((idle_ticks_now() - ticks) & IDLE_TICKS_MASK) < ABANDONED / IDLE_TICK;
}

static void keep_families_alive(struct worker *w)
{
	bool moved = w->kept_attachment != w->attachment;
	w->kept_attachment = w->attachment;
	if (!w->in_turn || moved)
		w->in_turn = w->families;
	bool goes_by_idle_marks = w->has_unmarked_family || (w->in_turn && was_marked_lately(w->in_turn));
	for (int n = 0; w->in_turn && (moved || n < FAMILIES_PER_SECOND); n++) {
		/* Only a sweeper of the first release marks a family idle that a live worker has, and it marks all. */
		goes_by_idle_marks |= is_idle(w->in_turn);
		keep_alive(w->in_turn);
		w->in_turn = w->in_turn->next;
	}
	for (struct family *f = w->families; goes_by_idle_marks && f; f = f->next)
		(void)live_record(f);
}

bool keep_up(struct worker *w)
{
	bool followed = follow_file(w);
	if (w->seg.words)
		keep_families_alive(w);
	if (w->report.errors)
		revive(w->report.errors);
	return followed;
}

void sweep_if_due(struct worker *w)
{
	if (!w->seg.words)
		return;
	/* Twice the interval leaves the work to an exporter that is doing it. */
	int64_t overdue = 2 * w->sweep_interval;
	if (w->found_no_room) {
		w->found_no_room = false;
		if (w->seg.growth_failure.cause != 0)
			report_warning(w, SHMETRICS_LOG_WARNING, "The metrics segment cannot take more memory; free some in its file system, or make that larger", strerror(w->seg.growth_failure.cause));
		overdue = MIN(overdue, SECOND / 2);
	}
	int64_t now = unix_micros();
	int64_t swept = (int64_t)(load(&w->seg.words[H_LAST_SWEEP]) * MILLISECOND);
	bool swept_lately = swept > now - overdue && swept < now + overdue;
	if (swept_lately || steady_micros() - w->opened < overdue || !due(&w->last_helper_try, HELPER_RETRY))
		return;
	shmetrics_error error;
	if (helper_ensure(&w->helper, &w->seg, &error))
		report_warning(w, SHMETRICS_LOG_WARNING, "Nothing sweeps the metrics segment", error.text);
}

/*
 * A child gives up its parent's attachment, so that the handles it has inherited
 * read as deleted. They bind again in an attachment of its own, to its own shares.
 */
static void rejoin(struct worker *w)
{
	if (!seg_close_inherited(&w->seg))
		report_stale_handles(w);
	forget_gauges(w);
	w->report.last_warning = 0;
	keep_up(w);
}

/* Of the thread that holds the lock, which it would keep for good if it were cancelled. */
static int hosts_cancel_state;
static int errno_at_entry; /* of that thread too */

void enter(void)
{
	pthread_mutex_lock(&process->lock);
	errno_at_entry = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &hosts_cancel_state);
	int64_t second = wall_second();
	if (process->duties_second == second)
		return;
	bool forked = process_begin();
	for (struct worker *w = workers; forked && w; w = w->next)
		rejoin(w);
	/* Only now may other threads update without the lock. They need not wait for the rest. */
	__atomic_store_n(&process->duties_second, second, __ATOMIC_RELEASE);
	for (struct worker *w = workers; duties_in_calls && w; w = w->next) {
		if (!forked)
			keep_up(w);
		sweep_if_due(w);
	}
}

void leave(void)
{
	struct log_line *lines = take_pending_lines();
	int cancel_state = hosts_cancel_state;
	int hosts_errno = errno_at_entry;
	pthread_mutex_unlock(&process->lock);
	pthread_setcancelstate(cancel_state, NULL);
	deliver_lines(lines);
	errno = hosts_errno;
}
