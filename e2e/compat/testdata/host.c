/*
 * A user's program, as the last release's manual allows. Change it only by an upgrade step of CHANGELOG.md.
 * It writes each type of metric, and prints the page.
 *
 *   host SEGMENT
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shmetrics.h"

#define EXPECT(want, call) expect(want, call, #call)
#define MUST(call) expect(SHMETRICS_OK, call, #call)

static shmetrics_error error;
static shmetrics_registry registry;

static void expect(int want, int got, const char *call)
{
	if (got != want) {
		fprintf(stderr, "%s gave %d, want %d: %s\n", call, got, want, error.text);
		exit(1);
	}
}

static shmetrics_text text(const char *s) { return (shmetrics_text){s, strlen(s)}; }

static shmetrics_metric declare(int type, const char *name, const double *bounds, size_t bound_count)
{
	shmetrics_text labels[] = {text("zone"), text("app")};
	shmetrics_definition definition = {
		.type = type, .name = text(name), .help = text("Help."), .labels = labels, .label_count = 2,
		.bounds = bounds, .bound_count = bound_count, .ttl = 3600,
	};
	shmetrics_metric metric;
	MUST(shmetrics_register(registry, &definition, &metric, &error));
	return metric;
}

int main(int argc, char **argv)
{
	EXPECT(2, argc);
	EXPECT(SHMETRICS_ABI, shmetrics_abi());
	shmetrics_options options = {.path = text(argv[1]), .error_metric = text("host_errors_total"), .size = 1 << 20, .mode = 0600};
	MUST(shmetrics_open(&options, &registry, &error));

	shmetrics_text kept[] = {text("eu"), text("shop")};
	shmetrics_text removed[] = {text("us"), text("blog")};
	shmetrics_series series;

	shmetrics_metric requests = declare(SHMETRICS_COUNTER, "requests_total", NULL, 0);
	MUST(shmetrics_bind(requests, kept, 2, &series));
	MUST(shmetrics_counter_add(&series, 2));
	MUST(shmetrics_counter_add(&series, 0.5));
	MUST(shmetrics_release(&series));
	MUST(shmetrics_bind(requests, removed, 2, &series));
	MUST(shmetrics_counter_add(&series, 1));
	MUST(shmetrics_release(&series));
	MUST(shmetrics_delete(requests, removed, 2));
	MUST(shmetrics_refuse(requests, SHMETRICS_BAD_VALUE));

	shmetrics_metric level = declare(SHMETRICS_GAUGE, "level", NULL, 0);
	MUST(shmetrics_bind(level, removed, 2, &series));
	MUST(shmetrics_gauge_set(&series, 1));
	MUST(shmetrics_release(&series));
	MUST(shmetrics_reset(level));
	MUST(shmetrics_bind(level, kept, 2, &series));
	MUST(shmetrics_gauge_set(&series, 10));
	MUST(shmetrics_gauge_add(&series, -3));
	MUST(shmetrics_release(&series));

	shmetrics_metric seconds = declare(SHMETRICS_HISTOGRAM, "seconds", (double[]){1, 10}, 2);
	MUST(shmetrics_bind(seconds, kept, 2, &series));
	MUST(shmetrics_observe(&series, 0.5));
	MUST(shmetrics_observe(&series, 3));
	MUST(shmetrics_release(&series));

	shmetrics_text page;
	MUST(shmetrics_page(registry, &page, &error));
	fwrite(page.data, 1, page.len, stdout);
	free((void *)page.data);
	return 0;
}
