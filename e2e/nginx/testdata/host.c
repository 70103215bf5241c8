/*
 * A host in C.
 *
 *   host sizes
 *   host count SEGMENT NAME STEP...   adds the steps to the counter NAME, and prints the page
 *   host follow SEGMENT               attaches as a follower, removes the file, and creates the next
 */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shmetrics.h"

static shmetrics_error error;

static shmetrics_text text(const char *s) { return (shmetrics_text){s, strlen(s)}; }

static void must(int status)
{
	if (status != SHMETRICS_OK) {
		printf("status %d %s", status, error.text);
		exit(1);
	}
}

static shmetrics_registry attach(const char *path, int follow)
{
	shmetrics_registry registry;
	must(shmetrics_open(&(shmetrics_options){.path = text(path), .follow = follow}, &registry, &error));
	return registry;
}

static void count(shmetrics_registry registry, const char *name, char **steps)
{
	shmetrics_text label = text("by"), value = text("c"), page;
	shmetrics_definition definition = {.type = SHMETRICS_COUNTER, .name = text(name), .labels = &label, .label_count = 1};
	shmetrics_metric metric;
	shmetrics_series series;
	must(shmetrics_register(registry, &definition, &metric, &error));
	assert(shmetrics_bind(metric, NULL, 0, &series) == SHMETRICS_UNBOUND);
	must(shmetrics_release(&series));
	must(shmetrics_bind(metric, &value, 1, &series));
	for (; *steps; steps++) {
		must(shmetrics_counter_add(&series, strtod(*steps, NULL)));
	}
	must(shmetrics_release(&series));
	must(shmetrics_page(registry, &page, &error));
	fwrite(page.data, 1, page.len, stdout);
	free((void *)page.data);
}

int main(int argc, char **argv)
{
	assert(argc > 1 && shmetrics_abi() == SHMETRICS_ABI);
	if (!strcmp(argv[1], "sizes")) {
		printf("%zu %zu %zu %zu %zu", sizeof(shmetrics_text), sizeof(shmetrics_error), sizeof(shmetrics_options),
			sizeof(shmetrics_definition), sizeof(shmetrics_series));
	} else if (!strcmp(argv[1], "count")) {
		count(attach(argv[2], 0), argv[3], argv + 4);
	} else {
		shmetrics_registry registry = attach(argv[2], 1);
		unlink(argv[2]);
		must(shmetrics_keep_up(registry, &error));
	}
	return 0;
}
