/* A family counts its series, for MaxSeries, and their bytes. Its new blocks must leave free an eighth of what it takes already. */

#include "writer.h"

int64_t room_for_others(const struct family *f) { return (int64_t)family_cell(segment_of(f), f->record, CELL_BYTES) / OTHERS_SHARE; }

void add_to_cell(struct segment *s, record family, size_t cell, uint64_t n)
{
	struct cells cells = seg_cells(s, family);
	for (uint64_t old; seg_load_to_write(s, family, &cells, cell, &old);) {
		if (cells_swap(&cells, cell, old, old + n))
			return;
	}
}

/* Reports whether so many series reach the limit in force: the operator's, or else a live worker's. */
static bool at_limit(struct family *f, int32_t series)
{
	int32_t limit;
	if (limit_max_series(segment_of(f), &f->limit, f->definition.name, &limit))
		return limit != 0 && series >= limit;
	return at_max_series(segment_of(f), f->record, series);
}

bool count_new_series(struct family *f, bool exempt_from_limit)
{
	struct cells cells = seg_cells(segment_of(f), f->record);
	for (uint64_t old; seg_load_to_write(segment_of(f), f->record, &cells, CELL_SERIES_COUNT, &old);) {
		if (!exempt_from_limit && at_limit(f, series_count(old)))
			return false;
		if (cells_swap(&cells, CELL_SERIES_COUNT, old, series_count_added(old)))
			break;
	}
	return true;
}

/* Returns how many series there were. */
int32_t lower_series_count(struct segment *s, record family)
{
	struct cells cells = seg_cells(s, family);
	for (uint64_t old; seg_load_to_write(s, family, &cells, CELL_SERIES_COUNT, &old);) {
		if (cells_swap(&cells, CELL_SERIES_COUNT, old, series_count_removed(old)))
			return series_count(old);
	}
	return 0;
}

/* Takes the series to have been of the average size. */
void count_deleted_series(struct segment *s, record family)
{
	int32_t before = lower_series_count(s, family);
	struct cells cells = seg_cells(s, family);
	for (uint64_t bytes; seg_load_to_write(s, family, &cells, CELL_BYTES, &bytes);) {
		if (cells_swap(&cells, CELL_BYTES, bytes, bytes - bytes / (uint64_t)MAX(before, 1)))
			return;
	}
}

/* Finds or adds an extension of a bound series. */
error_code extend(struct series *s, uint8_t kind, uint64_t tag, struct spec spec, enum need need, struct extension *e, bool *created)
{
	struct family *f = s->family;
	if (spec.priority <= URGENT)
		spec.leave_free = room_for_others(f) >> need;
	error_code err = seg_extend(segment_of(f), s->record, kind, tag, &spec, e, created);
	if (*created)
		add_to_cell(segment_of(f), f->record, CELL_BYTES, (uint64_t)extension_span(*e).length * WORD_SIZE);
	return err;
}
