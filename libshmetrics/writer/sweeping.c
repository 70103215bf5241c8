/* A worker in C does not sweep. It starts the helper if nobody else sweeps. */

#include "writer.h"

enum { HELPER_RETRY = 10 * SECOND };

/* A helper that runs sweeps even the largest segment more often than this. */
enum { LONGEST_PAUSE = 90 * SECOND };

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
	struct helper_socket socket;
	if (helper_ensure(&w->helper, &w->seg, now - swept > LONGEST_PAUSE, &socket, &error))
		report_warning(w, SHMETRICS_LOG_WARNING, "Nothing sweeps the metrics segment", error.text);
}
