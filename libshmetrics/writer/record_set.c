#include <stdlib.h>

#include "writer.h"

/* Returns the record's entry, or the empty one where it belongs. An incarnation is random, and so is its own hash. */
static record *place_of(const struct record_set *set, record r)
{
	size_t i = (r.incarnation >> 2) & (set->capacity - 1);
	while (set->entries[i].at != 0 && !record_equal(set->entries[i], r))
		i = (i + 1) & (set->capacity - 1);
	return &set->entries[i];
}

bool set_has(const struct record_set *set, record r)
{
	record *entry = set->capacity > 0 ? place_of(set, r) : NULL;
	return entry && entry->at != 0;
}

bool set_prune(struct record_set *set, const struct segment *s)
{
	size_t alive = 0;
	for (size_t i = 0; i < set->capacity; i++)
		alive += seg_alive(s, set->entries[i]);
	struct record_set pruned = {.capacity = 8};
	while (pruned.capacity < 2 * alive)
		pruned.capacity *= 2;
	pruned.entries = calloc(pruned.capacity, sizeof *pruned.entries);
	if (!pruned.entries)
		return false;
	for (size_t i = 0; i < set->capacity; i++) {
		if (seg_alive(s, set->entries[i])) {
			*place_of(&pruned, set->entries[i]) = set->entries[i];
			pruned.len++;
		}
	}
	free(set->entries);
	*set = pruned;
	return true;
}

bool set_add(struct record_set *set, const struct segment *s, record r)
{
	if (4 * set->len >= 3 * set->capacity && !set_prune(set, s))
		return false;
	record *entry = place_of(set, r);
	set->len += entry->at == 0;
	*entry = r;
	return true;
}

void set_free(struct record_set *set)
{
	free(set->entries);
	*set = (struct record_set){0};
}
