//go:build linux

/* Keeps the Go runtime out of the host's way: its signals, and its forks. */

#include <pthread.h>
#include <signal.h>

#include "_cgo_export.h"

bool shmetrics_forked;
static sigset_t host_mask;

static void note_fork(void) { shmetrics_forked = true; }

/*
 * Go's threads take the signal mask of the thread that loads the library. If
 * one of them took nginx's SIGQUIT, the handler would set a flag and leave the
 * event loop asleep. Go's own constructor runs between these two, since it has
 * no priority and the linker is given it first.
 */
__attribute__((constructor(101))) static void before_go_starts(void)
{
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &host_mask);
	pthread_atfork(NULL, NULL, note_fork);
}

__attribute__((constructor)) static void after_go_starts(void) { pthread_sigmask(SIG_SETMASK, &host_mask, NULL); }

/* In a child, Go would wait for threads that are not there. The casts are for cgo, which has no const. */
#define UNLESS_FORKED(call) (shmetrics_forked ? SHMETRICS_FORKED : (call))

int shmetrics_abi(void) { return SHMETRICS_ABI; }

int shmetrics_open(const shmetrics_options *options, shmetrics_registry *registry, shmetrics_error *error)
{
	return UNLESS_FORKED(goOpen((shmetrics_options *)options, registry, error));
}

int shmetrics_page(shmetrics_registry registry, shmetrics_text *page, shmetrics_error *error)
{
	return UNLESS_FORKED(goPage(registry, page, error));
}

int shmetrics_register(shmetrics_registry registry, const shmetrics_definition *definition,
	shmetrics_metric *metric, shmetrics_error *error)
{
	return UNLESS_FORKED(goRegister(registry, (shmetrics_definition *)definition, metric, error));
}

int shmetrics_forget(shmetrics_metric metric) { return UNLESS_FORKED(goForget(metric)); }

int shmetrics_delete(shmetrics_metric metric, const shmetrics_text *values, size_t count)
{
	return UNLESS_FORKED(goDelete(metric, (shmetrics_text *)values, count));
}

int shmetrics_reset(shmetrics_metric metric) { return UNLESS_FORKED(goReset(metric)); }

int shmetrics_refuse(shmetrics_metric metric, int reason) { return UNLESS_FORKED(goRefuse(metric, reason)); }

int shmetrics_bind(shmetrics_metric metric, const shmetrics_text *values, size_t count, shmetrics_series *series)
{
	return UNLESS_FORKED(goBind(metric, (shmetrics_text *)values, count, series));
}

int shmetrics_release(shmetrics_series *series) { return UNLESS_FORKED(goRelease(series)); }
