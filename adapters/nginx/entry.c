//go:build linux

/* The functions that only enter Go, which a forked child must not. */

#include <pthread.h>

#include "_cgo_export.h"

bool shmetrics_forked;

static void note_fork(void) { shmetrics_forked = true; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

/*
 * In a child, Go would wait for threads that are not there. The casts are for
 * cgo, which has no const. Results that hold pointers are cleared first, since
 * Go's collector looks at a pointer that is overwritten.
 */
#define UNLESS_FORKED(call) (shmetrics_forked ? SHMETRICS_FORKED : (call))

int shmetrics_abi(void) { return SHMETRICS_ABI; }

int shmetrics_open(const shmetrics_options *options, shmetrics_registry *registry, shmetrics_error *error)
{
	return UNLESS_FORKED(goOpen((shmetrics_options *)options, registry, error));
}

int shmetrics_page(shmetrics_registry registry, shmetrics_text *page, shmetrics_error *error)
{
	*page = (shmetrics_text){0};
	return UNLESS_FORKED(goPage(registry, page, error));
}

int shmetrics_register(shmetrics_registry registry, const shmetrics_definition *definition,
	shmetrics_metric *metric, shmetrics_error *error)
{
	return UNLESS_FORKED(goRegister(registry, (shmetrics_definition *)definition, metric, error));
}

int shmetrics_delete(shmetrics_metric metric, const shmetrics_text *values, size_t count)
{
	return UNLESS_FORKED(goDelete(metric, (shmetrics_text *)values, count));
}

int shmetrics_reset(shmetrics_metric metric) { return UNLESS_FORKED(goReset(metric)); }

int shmetrics_refuse(shmetrics_metric metric, int reason) { return UNLESS_FORKED(goRefuse(metric, reason)); }

int shmetrics_bind(shmetrics_metric metric, const shmetrics_text *values, size_t count, shmetrics_series *series)
{
	*series = (shmetrics_series){0};
	return UNLESS_FORKED(goBind(metric, (shmetrics_text *)values, count, series));
}

int shmetrics_release(shmetrics_series *series) { return UNLESS_FORKED(goRelease(series)); }
