/* A worker in C does not sweep. It starts the helper if nobody else sweeps. */

#include "writer.h"

enum { HELPER_RETRY = 10 * SECOND };

/* A helper that runs sweeps even the largest segment more often than this. */
enum { LONGEST_PAUSE = 90 * SECOND };

/* Says yes for a sweep in the near future too, since the clock may have been put back. */
static bool swept_within(const struct segment *s, int64_t interval)
{
	int64_t now = unix_micros();
	int64_t swept = (int64_t)(load(&s->words[H_LAST_SWEEP]) * MILLISECOND);
	return swept > now - interval && swept < now + interval;
}

/* It waits for the sweep, since a service manager or a container ends whatever a short program leaves running. */
void sweep_at_start(struct worker *w)
{
	const struct segment *s = &w->seg;
	bool a_worker_has_ended = s->self_id != (uint64_t)s->self_slot + 1;
	bool is_its_turn = s->self_slot == 0 && s->self_id % STARTS_PER_SWEEP == 0;
	if (!a_worker_has_ended || (!is_its_turn && swept_within(s, 2 * w->sweep_interval)))
		return;
	shmetrics_error error;
	if (helper_run(&w->helper, "--sweep", w->path, &error))
		report_warning(w, SHMETRICS_LOG_WARNING, "Nothing sweeps the metrics segment", error.text);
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
	if (swept_within(&w->seg, overdue) || steady_micros() - w->opened < overdue || !due(&w->last_helper_try, HELPER_RETRY))
		return;
	shmetrics_error error;
	struct helper_socket socket;
	if (helper_ensure(&w->helper, &w->seg, !swept_within(&w->seg, LONGEST_PAUSE), &socket, &error))
		report_warning(w, SHMETRICS_LOG_WARNING, "Nothing sweeps the metrics segment", error.text);
}
