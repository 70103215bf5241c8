/*
 * A user's program, as the last release's manual allows. Change it only by an upgrade step of CHANGELOG.md.
 * It sets a gauge of each mode to NUMBER, and level{name=NAME} too. Then it counts until SIGTERM.
 *
 *   SHMETRICS_SEGMENT=PATH counting NUMBER NAME
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shmetrics.h"

#define MUST(call) must(call, #call)

static shmetrics_error error;
static shmetrics_registry registry;
static volatile sig_atomic_t stopped;

static void stop(int signal) { stopped = signal; }

static void must(int result, const char *call)
{
	if (result != SHMETRICS_OK) {
		fprintf(stderr, "%s gave %d: %s\n", call, result, error.text);
		exit(1);
	}
}

static shmetrics_text text(const char *s) { return (shmetrics_text){s, strlen(s)}; }

/* Registers a metric, and binds its series. That has the label name unless value is NULL. */
static shmetrics_series declare(const char *name, const char *value, shmetrics_metric_config config)
{
	shmetrics_text label = text("name");
	shmetrics_text label_value = text(value ? value : "");
	config.struct_size = sizeof config;
	config.definition.name = text(name);
	config.definition.labels = &label;
	config.definition.label_count = value ? 1 : 0;
	shmetrics_metric metric;
	MUST(shmetrics_register_with(registry, &config, &metric, &error));
	shmetrics_series series;
	MUST(shmetrics_bind(metric, &label_value, config.definition.label_count, &series));
	return series;
}

static void set(const char *name, const char *value, int mode, double number)
{
	shmetrics_series gauge = declare(name, value, (shmetrics_metric_config){.definition.type = SHMETRICS_GAUGE, .gauge_mode = mode});
	MUST(shmetrics_gauge_set(&gauge, number));
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	signal(SIGTERM, stop);
	shmetrics_config config = {.struct_size = sizeof config};
	MUST(shmetrics_open_with(&config, &registry, &error));

	double number = atof(argv[1]);
	set("level", argv[2], 0, number); /* no mode is given */
	set("shared", NULL, SHMETRICS_SHARED, number);
	set("live_sum", NULL, SHMETRICS_LIVE_SUM, number);
	set("live_max", NULL, SHMETRICS_LIVE_MAX, number);
	set("live_min", NULL, SHMETRICS_LIVE_MIN, number);
	set("per_worker", NULL, SHMETRICS_PER_WORKER, number);
	set("per_process", NULL, SHMETRICS_PER_PROCESS, number);

	shmetrics_series steps = declare("steps_total", NULL, (shmetrics_metric_config){.definition.type = SHMETRICS_COUNTER});
	shmetrics_series seconds = declare("seconds", NULL,
		(shmetrics_metric_config){.definition = {.type = SHMETRICS_HISTOGRAM, .bounds = (double[]){1, 10}, .bound_count = 2}});
	fputs("counting\n", stderr);
	long counted = 0;
	while (!stopped) {
		MUST(shmetrics_counter_add(&steps, 1));
		MUST(shmetrics_observe(&seconds, 3));
		if (++counted % 10000 == 0)
			usleep(1000); /* leaves the processor to other tests */
	}
	printf("counted %ld\n", counted);
	return 0;
}
