/* Following a file that was removed or replaced. */

#include "writer.h"

void forget_gauges(struct worker *w)
{
	for (struct family *f = w->families; f; f = f->next) {
		holdings_clear(&f->own_gauge.holdings);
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
	if (seg_lost_locks(&w->seg)) {
		if (!seg_close(&w->seg))
			report_stale_handles(w);
		forget_gauges(w);
		report(w, SHMETRICS_LOG_WARNING, "This process has closed the descriptor of the metrics segment %s; joining again", w->path);
	}
	struct segment old;
	if (worker_attach(w, NULL, &old)) {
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
	for (struct family *f = w->families; f && old.words; f = f->next) {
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
	return (w->seg.words && !seg_lost_locks(&w->seg) && !seg_replaced(&w->seg)) || move(w);
}
