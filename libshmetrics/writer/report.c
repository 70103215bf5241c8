#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "writer.h"

enum { MAX_WAITING_LINES = 64 };

/* Lines wait here until the lock is released, since a host's log may block, or count something. */
static struct log_line *pending;

void report(struct worker *w, int level, const char *format, ...)
{
	struct log_line **end = w->report.keep_log ? &w->report.kept : &pending;
	for (int waiting = 1; *end; waiting++) {
		if (waiting == MAX_WAITING_LINES)
			return;
		end = &(*end)->next;
	}
	*end = malloc(sizeof **end);
	if (!*end)
		return;
	**end = (struct log_line){.log = w->report.log, .context = w->report.context, .level = level};
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf((*end)->message.text, sizeof (*end)->message.text, format, arguments);
	va_end(arguments);
}

void give_up_kept_lines(struct worker *w)
{
	struct log_line **end = &pending;
	while (*end)
		end = &(*end)->next;
	*end = w->report.kept;
	w->report.kept = NULL;
}

struct log_line *take_pending_lines(void)
{
	struct log_line *lines = pending;
	pending = NULL;
	return lines;
}

void deliver_lines(struct log_line *lines)
{
	while (lines) {
		struct log_line *line = lines;
		if (line->log)
			line->log(line->context, line->level, line->message.text);
		else if (line->level != SHMETRICS_LOG_INFO)
			(void)dprintf(STDERR_FILENO, "shmetrics[%d]: %s\n", getpid(), line->message.text);
		lines = line->next;
		free(line);
	}
}

void report_warning(struct worker *w, int level, const char *what, const char *cause)
{
	if (due(&w->report.last_warning, LOG_EVERY))
		report(w, level, "%s: %s", what, cause);
}

void report_stale_handles(struct worker *w)
{
	report(w, SHMETRICS_LOG_ERROR, "No memory can be mapped, so bound series keep writing to an earlier attachment of %s: restart this process", w->path);
}

const char *reason_name(enum reason why)
{
	static const char *const names[REASONS] = {NULL, "segment_full", "max_series", "wrong_labels", "labels_too_long", "bad_value", "bad_exemplar"};
	return names[why];
}

void count_error(struct worker *w, const struct family *f)
{
	if (w->report.errors && w->report.errors->family != f)
		add_count(w->report.errors, 1);
}

void report_refusal(struct family *f, enum reason why)
{
	struct worker *w = f->worker;
	text name = f->definition.name;
	count_error(w, f);
	if (!w->report.return_refusals && due(&w->report.last_refusal[why], LOG_EVERY))
		report(w, SHMETRICS_LOG_WARNING, "Metric update refused; shmetrics_refusals_total counts them all: metric=%.*s reason=%s", (int)name.len, name.data, reason_name(why));
}

/* Logs the ways in which a segment is not as large as was asked, each with its remedy. */
void report_size(struct worker *w)
{
	int64_t asked = w->create.size;
	if (asked == 0 && w->create.max_size == 0 && w->seg.created)
		asked = DEFAULT_SIZE;
	int64_t size = seg_size(&w->seg);
	int64_t obtainable = seg_obtainable(&w->seg);
	const char *cause = w->seg.created ? "since its file system is: make that larger, then" : "and cannot grow past the maximum that it was created with:";
	if (size < asked)
		report(w, SHMETRICS_LOG_WARNING, "The metrics segment is smaller than its size (%" PRId64 " bytes), %s stop the workers and run: privileged resize --segment %s %" PRId64, size, cause, w->path, asked);
	else if (obtainable < size)
		report(w, SHMETRICS_LOG_WARNING, "The file system of %s will be full at %" PRId64 " of the segment's %" PRId64 " bytes: free some memory there, or make it larger", w->path, obtainable, size);
	else if (asked != 0 && size >= asked + MIN_SIZE)
		report(w, SHMETRICS_LOG_INFO, "The metrics segment is larger than its size, and does not shrink while it is in use: stop the workers and run: privileged resize --segment %s %" PRId64, w->path, asked);
}
