/* What the functions of shmetrics.h share. They check their arguments, take the lock, and call the writer. */
#ifndef SHMETRICS_API_H
#define SHMETRICS_API_H

#include "../writer/writer.h"

#pragma GCC visibility push(hidden)

/* The header's handles are integers, so that a host needs no types of ours. */
static inline void *pointer_of(uintptr_t handle) { return (void *)handle; } /* NOLINT(performance-no-int-to-ptr) */
static inline struct worker *worker_of(shmetrics_registry registry) { return pointer_of(registry); }
static inline struct family *family_of(shmetrics_metric metric) { return pointer_of(metric); }

/*
 * What the library keeps in a host's shmetrics_series. It has a copy of its handle's
 * target, which saves a cache miss. What every update reads comes first.
 *
 * Only the holder of the lock changes the copy. It first takes every permission away
 * and raises the version, so that other threads never use half of a copy.
 */
struct __attribute__((may_alias)) bound {
	uint64_t permit; /* a version, above a bit for each update that needs no lock */
	struct cells target;
	const struct bucket_index *buckets;
	struct family *family;
	struct series *handle; /* NULL once released, or if there was no memory */
};

_Static_assert(sizeof(struct bound) <= sizeof(shmetrics_series), "hosts provide the memory");

static inline struct bound *bound_of(shmetrics_series *s) { return (struct bound *)s; }

enum { REFUSED = SHMETRICS_REFUSED_SEGMENT_FULL - SEGMENT_FULL };

/* Releases the lock, and returns the result of a call that may have been refused. */
static inline int leave_with(const struct worker *w, enum reason why)
{
	int result = why != ACCEPTED && w->report.return_refusals ? REFUSED + (int)why : SHMETRICS_OK;
	if (!w->seg.words)
		result = SHMETRICS_FAILED;
	leave();
	return result;
}

/* Copies a struct that starts with its size, and may be of an earlier or a later header. */
static inline void copy_sized(void *to, size_t to_size, const void *from, size_t from_size)
{
	memset(to, 0, to_size);
	memcpy(to, from, MIN(to_size, from_size));
}

/* metric.c */

/* Makes a text list of label values, and returns why they cannot be a series'. */
enum reason encode_values(const struct family *f, const text *values, size_t count, struct buffer *list);
/* The caller passes d and settings to free_metric_config, also after a failure. */
error_code read_metric_config(const shmetrics_metric_config *config, struct definition *d, struct settings *settings, shmetrics_error *error);
void free_metric_config(struct definition *d, struct settings *settings);
error_code check_not_reserved(text name, shmetrics_error *error);
error_code register_metric(struct worker *w, const shmetrics_metric_config *config, struct family **f, shmetrics_error *error);

/* environment.c */

/* Fills in what a config does not give. */
error_code read_environment(shmetrics_config *config, shmetrics_error *error);

#pragma GCC visibility pop
#endif
