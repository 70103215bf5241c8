/* A summary's ranks and window, which are a setting of its family. */

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "schema.h"

static int compare_ranks(const void *a, const void *b)
{
	const double *left = a, *right = b;
	return (*left > *right) - (*left < *right);
}

static struct window window_of(const shmetrics_metric_config *c)
{
	const int64_t shortest_step = MIN_STEP_LENGTH / MILLISECOND;
	double micros = c->max_age == 0 ? DEFAULT_MAX_AGE : MIN(c->max_age * SECOND + 0.5, (double)MAX_TTL);
	int64_t millis = MAX((int64_t)micros / MILLISECOND, shortest_step);
	int64_t asked = c->age_buckets == 0 ? DEFAULT_AGE_BUCKETS : MIN(c->age_buckets, MAX_AGE_BUCKETS);
	int64_t steps = MIN(asked, millis / shortest_step);
	return (struct window){millis / steps, steps};
}

error_code encode_quantiles(const shmetrics_metric_config *c, struct buffer *encoded, shmetrics_error *error)
{
	if (!(c->max_age >= 0))
		return fail(error, "max_age is %g seconds, and must not be negative", c->max_age);
	if (c->age_buckets < 0)
		return fail(error, "age_buckets is %" PRId64 ", and must not be negative", c->age_buckets);
	if (c->quantile_count == 0)
		return ERR_NONE;
	if (c->definition.type != SHMETRICS_SUMMARY)
		return fail(error, "only a summary has quantiles");
	if (c->quantile_count > MAX_RANKS)
		return fail(error, "there are more than %d quantiles", MAX_RANKS);
	double ranks[MAX_RANKS];
	for (size_t i = 0; i < c->quantile_count; i++) {
		if (!(c->quantiles[i] >= 0 && c->quantiles[i] <= 1))
			return fail(error, "the quantile %.15g must be from 0 to 1", c->quantiles[i]);
		ranks[i] = fabs(c->quantiles[i]); /* -0 is 0 */
	}
	qsort(ranks, c->quantile_count, sizeof *ranks, compare_ranks);
	struct window window = window_of(c);
	buffer_append(encoded, &window, sizeof window);
	for (size_t i = 0; i < c->quantile_count; i++) {
		if (i == 0 || ranks[i] != ranks[i - 1])
			buffer_append(encoded, &ranks[i], sizeof *ranks);
	}
	return encoded->failed ? fail(error, "%s", error_text(ERR_NO_MEMORY)) : ERR_NONE;
}

/* After an error, the last quantiles stay. */
static error_code refresh(const struct segment *s, record family, text own, struct stored_quantiles *stored)
{
	struct extension latest = latest_of_kind(s, family, KIND_QUANTILES);
	if (latest.block.at == 0) {
		*stored = (struct stored_quantiles){.is_own = own.len == 0};
		return ERR_NONE;
	}
	if (record_equal(latest.block, stored->source.block))
		return ERR_NONE;
	struct buffer bytes = {0};
	struct window window = {0};
	error_code err = read_packed(s, latest.block, 0, &bytes);
	if (!err && bytes.len > sizeof window)
		memcpy(&window, bytes.data, sizeof window);
	if (window.step_millis < 0 || window.step_millis > MAX_TTL / MILLISECOND || (uint64_t)window.steps > MAX_AGE_BUCKETS)
		err = ERR_CORRUPT;
	if (!err)
		*stored = (struct stored_quantiles){window, latest, text_equal(buffer_text(&bytes), own)};
	buffer_free(&bytes);
	return err;
}

void register_quantiles(struct segment *s, record family, text encoded, uint64_t stamp, struct stored_quantiles *stored)
{
	if (!refresh(s, family, encoded, stored) && (stored->source.tag >= stamp || stored->is_own))
		return;
	struct extension e;
	bool created;
	if (encoded.len > 0 && seg_extend(s, family, KIND_WINDOW_GAP, 0, &(struct spec){.cells = 1, .priority = ESSENTIAL}, &e, &created))
		return;
	/* A death here leaves the earlier quantiles in force. */
	FAILPOINT("register/before-quantiles");
	if (!extend_with_packed(s, family, KIND_QUANTILES, stamp, encoded, &e, &created))
		(void)refresh(s, family, encoded, stored);
}
