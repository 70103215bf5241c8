/*
 * worker PATH PROGRAM PREFIX FAMILIES opens a segment, and registers and writes so many gauges.
 * It prints the processor time of that in microseconds, and ends when its input does.
 * For each byte of input it forks a child, which joins, and prints the time of that.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "shmetrics.h"

static shmetrics_error error;

static shmetrics_text text(const char *s) { return (shmetrics_text){s, strlen(s)}; }

static void check(int result)
{
	if (result != SHMETRICS_OK) {
		fprintf(stderr, "result %d: %s\n", result, error.text);
		exit(1);
	}
}

int main(int argc, char **argv)
{
	check(argc != 5);
	const shmetrics_text labels[] = {text("route"), text("status")};
	shmetrics_config config = {.struct_size = sizeof config, .options.path = text(argv[1]), .program = text(argv[2])};
	clock_t began = clock();
	shmetrics_registry registry;
	check(shmetrics_open_with(&config, &registry, &error));
	for (int i = 0; i < atoi(argv[4]); i++) {
		char name[64];
		snprintf(name, sizeof name, "%s_%d", argv[3], i);
		shmetrics_definition definition = {.type = SHMETRICS_GAUGE, .name = text(name), .labels = labels, .label_count = 2};
		shmetrics_metric metric;
		shmetrics_series series;
		check(shmetrics_register(registry, &definition, &metric, &error));
		check(shmetrics_bind(metric, labels, 2, &series));
		check(shmetrics_gauge_set(&series, 1));
		check(shmetrics_release(&series));
	}
	printf("%ld\n", (long)(clock() - began));
	fflush(stdout);
	while (getchar() != EOF) {
		if (fork() == 0) {
			began = clock();
			check(shmetrics_count_error(registry));
			printf("%ld\n", (long)(clock() - began));
			fflush(stdout);
			_exit(0);
		}
		wait(NULL);
	}
}
