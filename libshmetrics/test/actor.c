#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "actor.h"

enum { MAX_WORDS = 2048, MAX_METRICS = 256, MAX_HANDLES = 4096 };

shmetrics_registry registry;
static shmetrics_error error;
static struct metric metrics[MAX_METRICS];
static size_t metric_count;
static struct handle { char *name; shmetrics_series series; } handles[MAX_HANDLES];
static size_t handle_count;

static long pause_in;
static char pause_at[64];
static bool tracing;
static struct buffer output;

void answer(const char *format, ...)
{
	char part[1024];
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(part, sizeof part, format, arguments);
	va_end(arguments);
	buffer_append_text(&output, text_of(" "));
	buffer_append_text(&output, text_of(part));
}

/* Returns the line after its two numbers. The caller frees *line. */
static char *read_command(char **line)
{
	size_t capacity = 0;
	if (getline(line, &capacity, stdin) < 0)
		_exit(0);
	char *rest;
	pause_in = strtol(*line, &rest, 10);
	(void)strtol(rest, &rest, 10); /* the sweeper's clock */
	return rest;
}

void failpoint_here(const char *name)
{
	if (tracing)
		answer("%s", name);
	if (strcmp(name, pause_at) != 0 && (pause_in == 0 || --pause_in != 0))
		return;
	pause_at[0] = 0;
	dprintf(STDOUT_FILENO, "paused %s\n", name);
	char *line = NULL;
	read_command(&line);
	free(line);
}

struct list split(char *word)
{
	struct list list = {0};
	if (strcmp(word, "-") == 0)
		return list;
	for (char *item = strsep(&word, ","); item; item = strsep(&word, ",")) {
		size_t len = 0;
		for (const char *from = item; *from; from++) {
			char byte = *from;
			if (byte == '%') {
				byte = (char)strtol((char[]){from[1], from[2], 0}, NULL, 16);
				from += 2;
			}
			item[len++] = byte;
		}
		list.items[list.len++] = (text){item, len};
	}
	return list;
}

static char *option(char **words, const char *name, char *otherwise)
{
	for (; *words; words++) {
		if (has_prefix(text_of(*words), text_of(name)))
			return *words + strlen(name);
	}
	return otherwise;
}

static double number(const char *word) { return strtod(word, NULL); }
static text decoded(char *word) { return word[0] ? split(word).items[0] : text_of(""); }

static void answer_failure(int result)
{
	if (result != SHMETRICS_OK)
		answer("failed: %s", error.text);
}

static void answer_result(int result)
{
	if (result != SHMETRICS_OK)
		answer("%s", shmetrics_refusal_name(result) ? shmetrics_refusal_name(result) : "failed");
}

const struct metric *metric_named(const char *name)
{
	for (size_t i = metric_count; i > 0; i--) {
		if (strcmp(metrics[i - 1].name, name) == 0)
			return &metrics[i - 1];
	}
	abort();
}

/* Handles are kept, so that later updates take the path without the lock. */
static shmetrics_series *series_of(char **words)
{
	char *name;
	if (asprintf(&name, "%s %s", words[0], words[1]) < 0)
		abort();
	for (size_t i = 0; i < handle_count; i++) {
		if (strcmp(handles[i].name, name) == 0) {
			free(name);
			return &handles[i].series;
		}
	}
	struct handle *h = &handles[handle_count++];
	struct list values = split(words[1]);
	h->name = name;
	shmetrics_bind(metric_named(words[0])->handle, values.items, values.len, &h->series);
	return &h->series;
}

/* A log callback that calls the library, which would hang if that still held its lock. */
static void answer_line(void *context, int level, const char *line)
{
	shmetrics_count_error(*(shmetrics_registry *)context);
	answer("level=%d %s", level, line);
}

static void run_open(char **words)
{
	shmetrics_config config = {
		.struct_size = sizeof config,
		.options = {.path = decoded(option(words, "path=", "")), .size = (int64_t)number(option(words, "size=", "0"))},
		.owner = decoded(option(words, "owner=", "")),
		.max_size = (int64_t)number(option(words, "max_size=", "0")),
		.helper = decoded(option(words, "helper=", "")),
		.clear_on_restart = (int)number(option(words, "clear=", "0")),
		.run = (uint64_t)number(option(words, "run=", "0")),
		.program = decoded(option(words, "program=", "")),
		.keep_log = !option(words, "callback", NULL),
		.log = option(words, "callback", NULL) ? answer_line : NULL,
		.log_context = &registry,
		.return_refusals = (int)number(option(words, "refusals=", "0")),
		.separate = option(words, "separate", NULL) != NULL,
	};
	duties_in_calls = number(option(words, "duties=", "0")) != 0;
	answer_failure(shmetrics_open_with(&config, &registry, &error));
}

/* Reads an option that is a list of numbers, and returns how many. */
static size_t numbers(char **words, const char *name, double *values)
{
	char none[] = "-";
	struct list given = split(option(words, name, none));
	for (size_t i = 0; i < given.len; i++)
		values[i] = number(given.items[i].data);
	return given.len;
}

static void run_declare(char **words)
{
	struct metric *m = &metrics[metric_count++];
	(void)snprintf(m->name, sizeof m->name, "%s", words[0]);
	m->type = SHMETRICS_COUNTER;
	while (strcmp(type_name(m->type), words[1]) != 0)
		m->type++;
	double bounds[MAX_ITEMS];
	double ranks[MAX_ITEMS];
	size_t bound_count = numbers(words + 3, "bounds=", bounds);
	struct list labels = split(words[2]);
	words += 3;
	shmetrics_metric_config config = {
		.struct_size = sizeof config,
		.definition = {m->type, text_of(m->name), decoded(option(words, "help=", "")), labels.items, labels.len, bounds, bound_count, number(option(words, "ttl=", "0"))},
		.max_series = (int64_t)number(option(words, "max=", "0")),
		.gauge_mode = (int)number(option(words, "mode=", "0")),
		.le_spelling = (int)number(option(words, "le=", "0")),
		.replace = (int)number(option(words, "replace=", "0")),
		.quantiles = ranks,
		.quantile_count = numbers(words, "quantiles=", ranks),
		.max_age = number(option(words, "max_age=", "0")),
		.age_buckets = (int64_t)number(option(words, "age_buckets=", "0")),
	};
	answer_failure(shmetrics_register_with(registry, &config, &m->handle, &error));
}

int add(const struct metric *m, shmetrics_series *series, double step)
{
	if (m->type == SHMETRICS_COUNTER)
		return shmetrics_counter_add(series, step);
	return m->type == SHMETRICS_GAUGE ? shmetrics_gauge_add(series, step) : shmetrics_observe(series, step);
}

static void run_bind(char **words) { shmetrics_revive(series_of(words)); }
static void run_add(char **words) { answer_result(add(metric_named(words[0]), series_of(words), number(words[2]))); }
static void run_set(char **words) { answer_result(shmetrics_gauge_set(series_of(words), number(words[2]))); }

static void run_repeat(char **words)
{
	shmetrics_series *series = series_of(words);
	for (int i = (int)number(words[3]); i > 0; i--)
		answer_result(add(metric_named(words[0]), series, number(words[2])));
}

/* Adds a count and a sum to the first bucket. */
static void run_counted(char **words) { answer_result(shmetrics_add_observations(series_of(words), 0, (uint32_t)number(words[2]), number(words[3]))); }

/* Observes so many powers of two, from 1 on. */
static void run_spread(char **words)
{
	for (int i = 0; i < (int)number(words[2]); i++)
		shmetrics_observe(series_of(words), (double)(UINT64_C(1) << i));
}

static void run_exemplar(char **words)
{
	struct list names = split(words[3]);
	struct list values = split(words[4]);
	bool counter = metric_named(words[0])->type == SHMETRICS_COUNTER;
	answer_result((counter ? shmetrics_counter_add_with_exemplar : shmetrics_observe_with_exemplar)(
		series_of(words), number(words[2]), names.items, values.items, names.len));
}

/* Adds one to so many series, whose values have so many bytes. */
static void run_flood(char **words)
{
	const struct metric *m = metric_named(words[0]);
	for (int i = 0; i < (int)number(words[1]); i++) {
		char value[MAX_VALUES_LEN];
		(void)snprintf(value, sizeof value, "%0*d", (int)number(words[2]), i);
		shmetrics_series series;
		shmetrics_bind(m->handle, (text[]){text_of(value)}, 1, &series);
		add(m, &series, 1);
		shmetrics_release(&series);
		if (words[3])
			shmetrics_delete(m->handle, (text[]){text_of(value)}, 1);
	}
}

static void run_stripe(char **words)
{
	struct bound *series = bound_of(series_of(words));
	enter();
	switch_stripe(series->handle);
	series->permit = 0; /* the next update takes the lock, and the new target with it */
	leave();
}

static void run_delete(char **words)
{
	struct list values = split(words[1]);
	answer_result(shmetrics_delete(metric_named(words[0])->handle, values.items, values.len));
}

static void run_withdraw(char **words)
{
	struct list values = split(words[1]);
	answer_result(shmetrics_withdraw(metric_named(words[0])->handle, values.items, values.len));
}

/* Takes back a value, and a count from the first bucket unless that is 0. */
static void run_take_back(char **words)
{
	uint32_t count = (uint32_t)number(words[3]);
	answer_result(shmetrics_take_back(series_of(words), number(words[2]), &count, count > 0));
}

static void run_match(char **words)
{
	struct list names = split(words[1]);
	struct list values = split(words[2]);
	size_t deleted;
	shmetrics_delete_matching(metric_named(words[0])->handle, names.items, values.items, names.len, &deleted);
	answer("%zu", deleted);
}

static void run_list(char **words)
{
	text values;
	size_t count;
	answer_result(shmetrics_list(metric_named(words[0])->handle, &values, &count));
	answer("%zu %s", count, values.data);
	free((char *)values.data);
}

static void run_read(char **words)
{
	struct list values = split(words[1]);
	shmetrics_value v = {.struct_size = sizeof v};
	if (shmetrics_read(metric_named(words[0])->handle, values.items, values.len, &v) == SHMETRICS_OK)
		answer("value=%g own=%g count=%" PRIu64, v.value, v.own, v.count);
}

/* Writes the page to a file. */
static void run_page(char **words)
{
	struct list names = split(words[2]);
	shmetrics_page_request request = {sizeof request, (int)number(words[1]), 0, names.items, names.len, 0};
	text page;
	answer_failure(shmetrics_page_with(registry, &request, &page, &error));
	FILE *file = fopen(words[0], "w");
	if (!file || (page.len > 0 && fwrite(page.data, page.len, 1, file) != 1) || fclose(file) != 0)
		abort();
	free((char *)page.data);
}

static void run_socket(char **words)
{
	(void)words;
	const char *path = "";
	answer_failure(shmetrics_start_helper(registry, &path, &error));
	answer("%s", path);
}

static void run_log(char **words)
{
	(void)words;
	while (shmetrics_take_log(registry, &error))
		answer("%s", error.text);
}

/* Sets errno, or without a number answers it. */
static void run_errno(char **words)
{
	if (words[0])
		errno = (int)number(words[0]);
	else
		answer("errno=%d", errno);
}

static void run_size(char **words)
{
	int64_t bytes = 0;
	answer_failure(shmetrics_parse_size(words[0] ? decoded(words[0]) : (shmetrics_text){"", 0}, &bytes, &error));
	answer("%" PRId64, bytes);
}

static void run_reset(char **words) { answer_result(words[0] ? shmetrics_reset(metric_named(words[0])->handle) : shmetrics_reset_all(registry)); }
static void run_timer(char **words) { answer_failure(shmetrics_rely_on_timer((int)number(words[0]))); }
static void run_keep_up(char **words) { (void)words, answer_failure(shmetrics_keep_up(registry, &error)); }
static void run_close(char **words) { (void)words, answer_result(shmetrics_close(registry)); }
static void run_trace(char **words) { (void)words, tracing = true; }
static void run_at(char **words) { (void)snprintf(pause_at, sizeof pause_at, "%s", words[0]); }

static const struct { const char *name; void (*run)(char **words); } commands[] = {
	{"open", run_open}, {"close", run_close}, {"keepup", run_keep_up}, {"timer", run_timer}, {"declare", run_declare},
	{"bind", run_bind}, {"add", run_add}, {"set", run_set}, {"exemplar", run_exemplar}, {"flood", run_flood}, {"stripe", run_stripe},
	{"delete", run_delete}, {"withdraw", run_withdraw}, {"match", run_match}, {"reset", run_reset}, {"list", run_list}, {"read", run_read},
	{"page", run_page}, {"log", run_log}, {"size", run_size}, {"trace", run_trace}, {"at", run_at},
	{"fork", run_fork}, {"close-descriptors", run_close_descriptors}, {"watch-children", run_watch_children},
	{"children", run_children}, {"threads", run_threads}, {"load", run_load}, {"forbid-tmpfile", run_forbid_tmpfile},
	{"memory", run_memory}, {"cancel", run_cancel}, {"become", run_become}, {"socket", run_socket},
	{"refuse-zeros", run_refuse_zeros}, {"keep-on-fork", run_keep_on_fork}, {"limit-descriptors", run_limit_descriptors}, {"errno", run_errno},
	{"shift-clock", run_shift_clock}, {"repeat", run_repeat}, {"spread", run_spread}, {"counted", run_counted}, {"take-back", run_take_back},
	{"orders", run_orders}, {"families", run_families}, {"namesakes", run_namesakes}, {"missing-families", run_missing_families},
	{"fill-at-random", run_fill_at_random}, {"churn-among-gaps", run_churn_among_gaps},
};

static void run(char *command)
{
	char *words[MAX_WORDS] = {0};
	char *rest;
	size_t count = 0;
	for (char *word = strtok_r(command, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest))
		words[count++] = word;
	for (size_t i = 0; count > 0 && i < LENGTH(commands); i++) {
		if (strcmp(commands[i].name, words[0]) == 0) {
			commands[i].run(words + 1);
			return;
		}
	}
	abort();
}

int main(void)
{
	for (;;) {
		char *line = NULL;
		char *rest = read_command(&line);
		while (rest)
			run(strsep(&rest, ";"));
		free(line);
		dprintf(STDOUT_FILENO, "done%.*s\n", (int)output.len, buffer_text(&output).data);
		output.len = 0;
	}
}
