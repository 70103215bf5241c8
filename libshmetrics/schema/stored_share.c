/* Reading a live gauge's shares. internal/schema/stored_share.go explains them. */

#include <stdlib.h>

#include "schema.h"

static bool read_share(const struct segment *s, struct extension e, struct stored_share *share)
{
	uint64_t cells[LASTING_SHARE_CELLS] = {0};
	*share = (struct stored_share){.e = e, .is_lasting = e.block.cells == LASTING_SHARE_CELLS};
	if (seg_read(s, e.block, 0, cells, MIN(e.block.cells, LENGTH(cells))))
		return false;
	share->withdrawn = cells[CELL_SHARE_VALUE] == WITHDRAWN;
	if (e.block.cells == TIMED_SHARE_CELLS)
		share->time = cells[CELL_SHARE_TIME];
	if (share->is_lasting) {
		share->program = (program_id)cells[CELL_SHARE_PROGRAM];
		share->replaces = cells[CELL_SHARE_REPLACES];
	}
	share->number = float_from_bits(cells[share->replaces != 0 ? CELL_SHARE_TOTAL : CELL_SHARE_VALUE]);
	return true;
}

/* Returns false if a lasting share was dropped meanwhile, and so may be missing or counted twice. */
static bool read_shares_once(const struct segment *s, const struct extensions *list, struct stored_shares *all)
{
	all->len = 0;
	for (size_t i = 0; i < list->len; i++) {
		struct stored_share *share = &all->items[all->len];
		if (extension_kind(list->items[i]) != KIND_SHARE)
			continue;
		if (read_share(s, list->items[i], share))
			all->len++;
		else if (share->is_lasting)
			return false;
	}
	for (size_t i = 0; i < all->len; i++) {
		const struct stored_share *share = &all->items[i];
		if (share->is_lasting && !seg_alive(s, share->e.block))
			return false;
		for (size_t j = 0; share->replaces != 0 && j < all->len; j++)
			all->items[j].replaced |= all->items[j].e.tag == share->replaces;
	}
	return true;
}

struct stored_shares shares_of(const struct segment *s, record series)
{
	struct stored_shares all = {0};
	struct extensions list = {0};
	for (int i = 0; !all.whole && i < MAX_SHARE_READINGS && !seg_extensions(s, series, &list); i++) {
		free(all.items);
		all.items = calloc(list.len + 1, sizeof *all.items);
		all.whole = all.items && read_shares_once(s, &list, &all);
	}
	if (!all.whole)
		all.len = 0;
	free(list.items);
	return all;
}
