/* Putting back what a worker's families need in the segment. */

#include "writer.h"

static void keep_next_alive(struct worker *w, size_t count)
{
	for (size_t n = 0; w->in_turn && n < count; n++) {
		keep_alive(w->in_turn);
		w->in_turn = w->in_turn->next;
	}
}

void keep_families_alive(struct worker *w)
{
	if (!w->seg.words)
		return;
	bool moved = w->kept_attachment != w->attachment;
	w->kept_attachment = w->attachment;
	if (!w->in_turn || moved)
		w->in_turn = w->families;
	keep_next_alive(w, moved ? SIZE_MAX : FAMILIES_PER_SECOND);
	/* Without the ancestor, the other families would count as unused until their turn. */
	if (w->in_turn && w->ancestor != 0 && !seg_worker_alive(&w->seg, w->ancestor))
		keep_next_alive(w, SIZE_MAX);
	if (!w->in_turn)
		w->ancestor = 0;
	if (w->report.errors)
		revive(w->report.errors);
}

bool keep_up(struct worker *w)
{
	bool followed = follow_file(w);
	keep_families_alive(w);
	return followed;
}
