/*
 * libshmetrics: shmetrics for hosts that are not written in Go.
 *
 * The library holds a Go runtime, which starts when it is loaded and does not
 * survive fork. Load it in each worker, never in a process that will fork them.
 * Its threads block the host's signals. Set up SIGCHLD before loading it: the
 * handler then runs only in the main thread, or never if the signal was blocked.
 *
 * A metric and its series belong to one thread at a time. No function keeps a
 * pointer that it is given.
 */
#ifndef SHMETRICS_H
#define SHMETRICS_H

#include <stddef.h>
#include <stdint.h>

/* Rises whenever a declaration here changes. LuaJIT reads them too, and has no preprocessor. */
enum { SHMETRICS_ABI = 1 };
int shmetrics_abi(void);

/* What every other function returns. */
enum {
	SHMETRICS_OK = 0,
	SHMETRICS_FAILED = 1,  /* the error says why */
	SHMETRICS_FORKED = 2,  /* this is a child of the process that loaded the library; nothing was done */
	SHMETRICS_MISSING = 3, /* see shmetrics_options.follow */
	SHMETRICS_UNBOUND = 4  /* see shmetrics_bind */
};

typedef struct { const char *data; size_t len; } shmetrics_text;
typedef struct { char text[512]; } shmetrics_error; /* ends with NUL */
typedef uintptr_t shmetrics_registry;
typedef uintptr_t shmetrics_metric;

typedef struct {
	shmetrics_text path;
	shmetrics_text error_metric; /* the name of the counter of refusals */
	/* These three apply to a new segment. Zero or empty is the default. */
	shmetrics_text group;
	int64_t size;
	uint32_t mode;
	/*
	 * For a process of root's among workers of another user, who could not open
	 * a file that it made. With no segment yet the result is SHMETRICS_MISSING.
	 * If the file is removed later, the new one is writable by the old one's group.
	 */
	int follow;
} shmetrics_options;

/*
 * Attaches to a segment, creating it if need be, until the process ends.
 * The same path and error metric give the same registry.
 */
int shmetrics_open(const shmetrics_options *options, shmetrics_registry *registry, shmetrics_error *error);

/* Renders the whole segment in the text format. Pass page->data to free(). */
int shmetrics_page(shmetrics_registry registry, shmetrics_text *page, shmetrics_error *error);

enum { SHMETRICS_COUNTER = 1, SHMETRICS_GAUGE = 2, SHMETRICS_HISTOGRAM = 3 };

typedef struct {
	int type;
	shmetrics_text name, help;
	const shmetrics_text *labels;
	size_t label_count;
	const double *bounds; /* of a histogram's buckets, ascending; +Inf is implied */
	size_t bound_count;
	double ttl; /* seconds after its last write at which a series goes; zero is never */
} shmetrics_definition;

/* The metric is valid until the process ends. */
int shmetrics_register(shmetrics_registry registry, const shmetrics_definition *definition,
	shmetrics_metric *metric, shmetrics_error *error);

/* Remove one series, or all, for every process. A later update starts it from zero. */
int shmetrics_delete(shmetrics_metric metric, const shmetrics_text *values, size_t count);
int shmetrics_reset(shmetrics_metric metric);

/* Counts an update that the caller has dropped. */
enum { SHMETRICS_WRONG_LABELS = 1, SHMETRICS_BAD_VALUE = 2 };
int shmetrics_refuse(shmetrics_metric metric, int reason);

/* The caller provides the memory of a series. Its fields are the library's. */
typedef struct {
	uint64_t *cells; /* in the segment, each XORed with salt; NULL sends updates to Go */
	uint64_t salt;
	const uint64_t *watch[2]; /* the cells are writable while each holds its want */
	uint64_t want[2];
	const double *bounds;
	uint32_t bound_count;
	int32_t patience; /* swaps that may yet be lost before Go hears of the contention */
	shmetrics_metric metric;
	uint64_t id;
} shmetrics_series;

/*
 * Finds or creates the series with these label values. After SHMETRICS_UNBOUND
 * it is valid but not worth keeping: there was no room, or the values are
 * wrong. Updates are then counted as refusals, and go to the overflow series if
 * they can. Release it in either case.
 */
int shmetrics_bind(shmetrics_metric metric, const shmetrics_text *values, size_t count, shmetrics_series *series);
int shmetrics_release(shmetrics_series *series);

/*
 * Updates, each for one type of metric. They enter Go only to bind again, as
 * when the series was deleted. A bad value is dropped and counted.
 */
int shmetrics_counter_add(shmetrics_series *series, double step);
int shmetrics_gauge_add(shmetrics_series *series, double step);
int shmetrics_gauge_set(shmetrics_series *series, double value);
int shmetrics_observe(shmetrics_series *series, double value);

#endif
