#include <stdlib.h>

#include "shm.h"

struct span extension_span(struct extension e) { return (struct span){e.block.at, class_of(BLOCK_CELLS + e.block.cells).words}; }

/* Returns an extension's kind and check byte. Without the check, a damaged size would have its neighbours freed. */
static uint16_t detail_for(struct block e, record owner, uint8_t kind)
{
	uint8_t check = (uint8_t)(kind ^ e.cells ^ e.cells >> 8 ^ e.incarnation >> 56 ^ owner.incarnation >> 56);
	return (uint16_t)(check << 8 | kind);
}

static uint64_t extension_link(const struct segment *s, record r) { return load(&s->words[r.at + BLOCK_LINK_OR_TAG]) ^ r.incarnation; }

static bool swap_extension_link(struct segment *s, record r, uint64_t old, uint64_t next)
{
	return compare_and_swap(&s->words[r.at + BLOCK_LINK_OR_TAG], old ^ r.incarnation, next ^ r.incarnation);
}

bool seg_extended(const struct segment *s, record r) { return link_head(extension_link(s, r)) != 0; }

static bool passes_check(const struct segment *s, record owner, struct extension e, uint64_t state)
{
	return state_phase(state) == PHASE_LIVE && e.block.detail == detail_for(e.block, owner, extension_kind(e)) &&
		e.block.cells <= MAX_CELLS && seg_readable(s, extension_span(e));
}

static error_code walk_extensions(const struct segment *s, record r, offset at, struct extensions *list)
{
	struct cycle_guard guard = {0};
	list->len = 0;
	for (struct head head; at != 0; at = head.next) {
		FAILPOINT("walk/before-extension");
		if (!cycle_guard_visit(&guard, at) || !seg_block_at(s, at, &head))
			return ERR_CORRUPT;
		struct extension e = {head.block, load(&s->words[at + BLOCK_LINK_OR_TAG])};
		if (!passes_check(s, r, e, head.state))
			return ERR_CORRUPT;
		struct extension *items = make_room(list->items, list->len, &list->capacity, sizeof e);
		if (!items)
			return ERR_NO_MEMORY;
		list->items = items;
		list->items[list->len++] = e;
	}
	return ERR_NONE;
}

error_code seg_list_extensions(const struct segment *s, record r, struct extensions *list, uint64_t *seen)
{
	error_code err = ERR_CORRUPT;
	for (int i = 0; i < MAX_RESTARTS; i++) {
		*seen = extension_link(s, r);
		error_code walked = walk_extensions(s, r, link_head(*seen), list);
		if (link_same_version(*seen, extension_link(s, r))) {
			err = walked;
			break;
		}
	}
	if (err)
		list->len = 0;
	return err;
}

static error_code live_extensions(const struct segment *s, record r, struct extensions *list, uint64_t *seen)
{
	error_code err = seg_list_extensions(s, r, list, seen);
	if (seg_alive(s, r))
		return err;
	list->len = 0;
	return ERR_GONE;
}

error_code seg_extensions(const struct segment *s, record r, struct extensions *list)
{
	uint64_t seen;
	return live_extensions(s, r, list, &seen);
}

error_code seg_find_extension(const struct segment *s, record r, uint8_t kind, uint64_t tag, struct extension *e, uint64_t *seen)
{
	struct extensions list = {0};
	error_code err = live_extensions(s, r, &list, seen);
	*e = (struct extension){0};
	for (size_t i = 0; i < list.len; i++) {
		if (extension_kind(list.items[i]) == kind && list.items[i].tag == tag)
			*e = list.items[i];
	}
	free(list.items);
	return err;
}

error_code seg_extend(struct segment *s, record r, uint8_t kind, uint64_t tag, const struct spec *spec, struct extension *e, bool *created)
{
	uint64_t seen;
	*created = false;
	error_code err = seg_find_extension(s, r, kind, tag, e, &seen);
	if (err || e->block.at != 0)
		return err;
	struct extension added = {{.cells = (uint16_t)spec->cells, .incarnation = new_incarnation()}, tag};
	struct span room;
	err = seg_allocate(s, extension_span(added).length, spec, &room);
	if (err)
		return err;
	added.block.at = room.first;
	added.block.detail = detail_for(added.block, r, kind);
	seg_fill(s, added.block, PHASE_LIVE, tag, spec);
	for (;;) {
		uint64_t shape = new_shape(added.block.detail, added.block.cells);
		store_unlinked(&s->words[room.first + BLOCK_SHAPE], shape_with_next(shape, link_head(seen)));
		/* A death here leaks the block. So does a swap onto a record that is being freed. */
		FAILPOINT("extend/before-link");
		if (swap_extension_link(s, r, seen, link_with_head(seen, room.first))) {
			FAILPOINT("extend/before-release");
			seg_clear_pending_alloc(s);
			*e = added;
			*created = true;
			return ERR_NONE;
		}
		err = seg_find_extension(s, r, kind, tag, e, &seen);
		if (err || e->block.at != 0) {
			s->spare = room;
			return err;
		}
	}
}
