#include "shm.h"

static struct watch watch_live(const struct segment *s, struct block b)
{
	return (struct watch){&s->words[b.at], b.incarnation | PHASE_LIVE};
}

static struct cells writer(struct segment *s, record r, struct block b, struct watch part)
{
	if (r.at == 0)
		return (struct cells){0};
	offset watched = MAX(r.at, (offset)(part.word - s->words));
	s->lent_end = MAX(s->lent_end, MAX(watched + 1, b.at + BLOCK_CELLS + b.cells));
	return (struct cells){&s->words[b.at + BLOCK_CELLS], b.incarnation, watch_live(s, r), part};
}

struct cells seg_cells(struct segment *s, record r) { return writer(s, r, r, watch_live(s, r)); }

struct cells seg_extension_cells(struct segment *s, record r, struct extension e)
{
	return writer(s, r, e.block, watch_live(s, e.block));
}

struct cells seg_cells_until_extended(struct segment *s, record r)
{
	const uint64_t *link = &s->words[r.at + BLOCK_LINK_OR_TAG];
	return writer(s, r, r, (struct watch){link, load(link)});
}

struct cells seg_cells_while(struct segment *s, record r, struct extension e, uint64_t value)
{
	return writer(s, r, r, (struct watch){&s->words[e.block.at + BLOCK_CELLS], value ^ e.block.incarnation});
}

struct cells seg_cells_even_if_idle(struct segment *s, struct extension e) { return seg_cells(s, e.block); }

bool seg_load_to_write(struct segment *s, record r, const struct cells *c, size_t i, uint64_t *old)
{
	while (!cells_load_checked(c, i, old)) {
		bool part_gone = c->part.word != c->record.word && !watch_holds(c->part);
		if (part_gone || !seg_touch(s, r))
			return false;
	}
	return true;
}

bool seg_holds_cells(const struct segment *s, const struct cells *c)
{
	return s->words && (uintptr_t)c->record.word - (uintptr_t)s->words < (uintptr_t)s->ceiling;
}

record seg_record_of_cells(const struct segment *s, const struct cells *c)
{
	struct head head;
	if (!seg_holds_cells(s, c) || !seg_record_at(s, (offset)(c->record.word - s->words), &head))
		return (record){0};
	/* Checking last shows that the shape was this record's too. */
	bool same = head.block.incarnation == state_incarnation(c->record.want) && seg_alive(s, head.block);
	return same ? head.block : (record){0};
}
