/* Putting back what a worker's families need in the segment. */

#include "writer.h"

void keep_families_alive(struct worker *w)
{
	if (!w->seg.words)
		return;
	bool moved = w->kept_attachment != w->attachment;
	w->kept_attachment = w->attachment;
	if (!w->in_turn || moved)
		w->in_turn = w->families;
	for (int n = 0; w->in_turn && (moved || n < FAMILIES_PER_SECOND); n++) {
		keep_alive(w->in_turn);
		w->in_turn = w->in_turn->next;
	}
	if (w->report.errors)
		revive(w->report.errors);
}

bool keep_up(struct worker *w)
{
	bool followed = follow_file(w);
	keep_families_alive(w);
	return followed;
}
