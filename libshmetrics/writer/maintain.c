/* The duties that Go gives a goroutine. Here the first call in each second does them. */

#include "writer.h"

bool duties_in_calls = true;

enum { HELPER_RETRY = 10 * SECOND };

/* As sweep.Abandoned: a family that stays idle for so long can lose its name. */
enum { ABANDONED = 15 * SECOND };

/* Bounds what a call spends on repairs that are seldom needed, in a worker with very many families. */
enum { FAMILIES_PER_SECOND = 256 };

static void forget_gauges(struct store *st)
{
	for (struct family *f = st->families; f; f = f->next) {
		set_free(&f->own_gauge.written);
		steps_forget(&f->own_gauge.overflowed);
	}
}

/* Goes on in the file that is at the path now. */
static bool move(struct store *st)
{
	if (st->seg.words && seg_truncated(&st->seg)) {
		/* Touching what is missing would be SIGBUS. */
		if (!seg_close(&st->seg))
			report_stale_handles(st);
		forget_gauges(st);
		report(st, SHMETRICS_LOG_WARNING, "The metrics segment %s was truncated or overwritten; leaving it", st->path);
	}
	struct segment old;
	if (store_attach(st, CLEAR_NOTHING, 0, &old)) {
		const char *what = st->seg.words ? "The metrics segment was removed, and cannot be opened again" : "The metrics segment cannot be opened, so updates are dropped";
		report_warning(st, SHMETRICS_LOG_ERROR, what, st->failure.text);
		return false;
	}
	if (!old.words)
		return true;
	report(st, SHMETRICS_LOG_WARNING, "The metrics segment %s was removed or replaced; continuing in the new one", st->path);
	report_size(st);
	/* Handles of the old file then read as deleted, and wait for the lock to bind again. */
	if (!seg_freeze(&old))
		report_stale_handles(st);
	for (struct family *f = st->families; f; f = f->next) {
		if (f->definition.type == SHMETRICS_GAUGE && f->gauge == &f->own_gauge)
			carry_gauges(f, &old);
	}
	seg_close(&old);
	return true;
}

bool follow_file(struct store *st)
{
	if (st->closed)
		return false;
	return (st->seg.words && !seg_replaced(&st->seg)) || move(st);
}

static bool is_idle(const struct family *f)
{
	return is_current(f->store, f->attachment) && seg_state(segment_of(f), f->record) == (f->record.incarnation | PHASE_IDLE);
}

/* Another worker may have cleared a sweeper's idle mark already, but its time stays. */
static bool was_marked_lately(const struct family *f)
{
	if (!is_current(f->store, f->attachment))
		return false;
	uint64_t ticks = family_cell(segment_of(f), f->record, f->record.cells - 1U) & IDLE_TICKS_MASK;
	return ticks != 0 && ((idle_ticks_now() - ticks) & IDLE_TICKS_MASK) < ABANDONED / IDLE_TICK;
}

static void keep_families_alive(struct store *st)
{
	bool moved = st->kept_attachment != st->attachment;
	st->kept_attachment = st->attachment;
	if (!st->in_turn || moved)
		st->in_turn = st->families;
	bool goes_by_idle_marks = st->has_unmarked_family || (st->in_turn && was_marked_lately(st->in_turn));
	for (int n = 0; st->in_turn && (moved || n < FAMILIES_PER_SECOND); n++) {
		/* Only a sweeper of the first release marks a family idle that a live worker has, and it marks all. */
		goes_by_idle_marks |= is_idle(st->in_turn);
		keep_alive(st->in_turn);
		st->in_turn = st->in_turn->next;
	}
	for (struct family *f = st->families; goes_by_idle_marks && f; f = f->next)
		(void)live_record(f);
}

bool keep_up(struct store *st)
{
	bool followed = follow_file(st);
	if (st->seg.words)
		keep_families_alive(st);
	if (st->report.errors)
		revive(st->report.errors);
	return followed;
}

void sweep_if_due(struct store *st)
{
	if (!st->seg.words)
		return;
	/* Twice the interval leaves the work to an exporter that is doing it. */
	int64_t overdue = 2 * st->sweep_interval;
	if (st->found_no_room) {
		st->found_no_room = false;
		if (st->seg.growth_failure.cause != 0)
			report_warning(st, SHMETRICS_LOG_WARNING, "The metrics segment cannot take more memory; free some in its file system, or make that larger", strerror(st->seg.growth_failure.cause));
		overdue = MIN(overdue, SECOND / 2);
	}
	int64_t now = unix_micros();
	int64_t swept = (int64_t)(load(&st->seg.words[H_LAST_SWEEP]) * MILLISECOND);
	bool swept_lately = swept > now - overdue && swept < now + overdue;
	if (swept_lately || steady_micros() - st->opened < overdue || !due(&st->last_helper_try, HELPER_RETRY))
		return;
	shmetrics_error error;
	if (helper_ensure(&st->helper, &st->seg, &error))
		report_warning(st, SHMETRICS_LOG_WARNING, "Nothing sweeps the metrics segment", error.text);
}

/*
 * A child gives up its parent's attachment, so that the handles it has inherited
 * read as deleted. They bind again in an attachment of its own, to its own shares.
 */
static void rejoin(struct store *st)
{
	if (!seg_close_inherited(&st->seg))
		report_stale_handles(st);
	forget_gauges(st);
	st->report.last_warning = 0;
	keep_up(st);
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
	for (struct store *st = stores; forked && st; st = st->next)
		rejoin(st);
	/* Only now may other threads update without the lock. They need not wait for the rest. */
	__atomic_store_n(&process->duties_second, second, __ATOMIC_RELEASE);
	for (struct store *st = stores; duties_in_calls && st; st = st->next) {
		if (!forked)
			keep_up(st);
		sweep_if_due(st);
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
