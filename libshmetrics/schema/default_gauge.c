/* Reading the parts of a default gauge. internal/schema/default_gauge.go explains them. */

#include <stdlib.h>

#include "schema.h"

static void add_part(struct gauge_parts *g, struct extension e, const uint64_t cells[DEFAULT_GAUGE_CELLS])
{
	if (extension_kind(e) == KIND_CLAIM) {
		g->claimed = e;
		g->claim = cells[CELL_CLAIM];
		g->retired = float_from_bits(cells[CELL_RETIRED]);
		return;
	}
	struct default_share *shares = make_room(g->shares, g->len, &g->capacity, sizeof *shares);
	if (!shares)
		return;
	g->shares = shares;
	g->shares[g->len++] = (struct default_share){e, float_from_bits(cells[CELL_SHARE_VALUE]), (program_id)cells[CELL_SHARE_PROGRAM]};
}

struct gauge_parts gauge_parts_of(const struct segment *s, record series)
{
	struct gauge_parts g = {0};
	struct extensions list = {0};
	(void)seg_extensions(s, series, &list);
	for (size_t i = 0; i < list.len; i++) {
		struct extension e = list.items[i];
		bool is_part = extension_kind(e) == KIND_CLAIM || extension_kind(e) == KIND_DEFAULT_SHARE;
		uint64_t cells[DEFAULT_GAUGE_CELLS];
		if (is_part && !seg_read(s, e.block, 0, cells, DEFAULT_GAUGE_CELLS))
			add_part(&g, e, cells);
	}
	free(list.items);
	return g;
}

uint64_t claim_of(const struct segment *s, record series)
{
	struct extension e;
	uint64_t seen;
	return seg_find_extension(s, series, KIND_CLAIM, 0, &e, &seen) ? 0 : family_cell(s, e.block, CELL_CLAIM);
}

static bool is_of_program(int slot, uint32_t flags, const void *wanted) { return (void)slot, program_of_flags(flags) == *(const program_id *)wanted; }

static bool program_alive(const struct segment *s, program_id p)
{
	return program_of_flags(seg_flags(s, s->self_slot)) == p || seg_any_worker(s, is_of_program, &p);
}

static bool share_ended(const struct segment *s, const struct gauge_parts *g, const struct default_share *share)
{
	return !is_shared(g->claim) && !seg_worker_alive(s, share->e.tag) && program_alive(s, share->program);
}

double parts_added(const struct segment *s, const struct gauge_parts *g)
{
	double total = is_shared(g->claim) ? g->retired : 0;
	for (size_t i = 0; i < g->len; i++) {
		if (g->shares[i].number != 0 && !share_ended(s, g, &g->shares[i]))
			total += g->shares[i].number;
	}
	return total;
}

bool info_ended(const struct segment *s, const struct gauge_parts *g)
{
	if ((g->claim & CLAIM_INFO) == 0 || is_shared(g->claim))
		return false;
	for (size_t i = 0; i < g->len; i++) {
		if (!share_ended(s, g, &g->shares[i]))
			return false;
	}
	return program_alive(s, claim_program(g->claim));
}
