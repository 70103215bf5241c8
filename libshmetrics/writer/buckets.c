/* Finding a value's bucket from the top bits of the float. */

#include <math.h>
#include <stdlib.h>

#include "writer.h"

struct bucket_index *new_bucket_index(const struct definition *d)
{
	size_t count = d->bound_count;
	size_t first_positive = 0;
	while (first_positive < count && definition_bound(d, first_positive) <= 0)
		first_positive++;
	int64_t lowest_zone = 0;
	int64_t last_step = 0;
	if (first_positive < count) {
		lowest_zone = zone_of(definition_bound(d, first_positive)) - 1;
		last_step = zone_of(definition_bound(d, count - 1)) + 1 - lowest_zone;
	}
	struct bucket_index *x = calloc(1, sizeof *x + (count + 1) * sizeof *x->bounds + (size_t)(last_step + 1) * sizeof *x->first);
	if (!x)
		return NULL;
	*x = (struct bucket_index){.first = (uint16_t *)&x->bounds[count + 1], .lowest_zone = lowest_zone, .last_step = last_step, .bound_count = count};
	for (size_t i = 0; i < count; i++)
		x->bounds[i] = definition_bound(d, i);
	x->bounds[count] = INFINITY;
	for (int64_t step = 1; step <= last_step; step++)
		x->first[step] = (uint16_t)search_buckets(x, float_from_bits((uint64_t)(lowest_zone + step) << ZONE_SHIFT));
	return x;
}
