#include "shm.h"

struct span record_span(record r) { return (struct span){r.at, class_of(BLOCK_CELLS + r.cells + words_for(r.detail)).words}; }

bool records_append(struct records *list, record r)
{
	record *items = make_room(list->items, list->len, &list->capacity, sizeof r);
	if (!items)
		return false;
	list->items = items;
	list->items[list->len++] = r;
	return true;
}

uint64_t new_incarnation(void)
{
	for (;;) {
		uint64_t incarnation = state_incarnation(random_word());
		if (incarnation != 0)
			return incarnation;
	}
}

bool seg_set_phase(struct segment *s, struct block b, uint64_t from, uint64_t to)
{
	return compare_and_swap(&s->words[b.at], b.incarnation | from, b.incarnation | to);
}

/* Writes all of an unlinked block but its shape and key. */
void seg_fill(struct segment *s, struct block b, uint64_t phase, uint64_t link_or_tag, const struct spec *spec)
{
	store_unlinked(&s->words[b.at + BLOCK_STATE], b.incarnation | phase);
	FAILPOINT("alloc/half-filled");
	store_unlinked(&s->words[b.at + BLOCK_LINK_OR_TAG], link_or_tag);
	for (size_t i = 0; i < b.cells; i++) {
		bool given = i >= spec->init_first && i - spec->init_first < spec->init_len;
		uint64_t value = given ? spec->init[i - spec->init_first] : 0;
		store_unlinked(&s->words[b.at + BLOCK_CELLS + i], value ^ b.incarnation);
	}
}

bool seg_block_at(const struct segment *s, offset at, struct head *head)
{
	if (!seg_readable(s, (struct span){at, BLOCK_CELLS}))
		return false;
	uint64_t state = load(&s->words[at + BLOCK_STATE]);
	uint64_t shape = load(&s->words[at + BLOCK_SHAPE]);
	*head = (struct head){{at, shape_cells(shape), shape_detail(shape), state_incarnation(state)}, state, shape_next(shape)};
	return state_incarnation(state) != 0;
}

bool seg_record_at(const struct segment *s, offset at, struct head *head)
{
	if (!seg_block_at(s, at, head))
		return false;
	record r = head->block;
	return r.cells <= MAX_CELLS && r.detail <= MAX_KEY_LEN && seg_readable(s, record_span(r));
}

bool seg_key(const struct segment *s, record r, struct buffer *key)
{
	key->len = 0;
	buffer_append(key, &s->words[record_key_at(r)], r.detail);
	/* The copy's plain loads must come before the check. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return !key->failed && seg_alive(s, r);
}

uint64_t seg_key_start(const struct segment *s, record r) { return r.detail == 0 ? 0 : load(&s->words[record_key_at(r)]); }

bool seg_has_key(const struct segment *s, record r, text key)
{
	if (r.detail != key.len)
		return false;
	for (size_t i = 0; i < words_for(key.len); i++) {
		if (load(&s->words[record_key_at(r) + i]) != first_word(text_after(key, i * WORD_SIZE)))
			return false;
	}
	return true;
}

error_code seg_read(const struct segment *s, struct block b, size_t from, uint64_t *cells, size_t count)
{
	if (from + count > b.cells)
		return ERR_CORRUPT;
	bool blank = false;
	for (size_t i = 0; i < count; i++) {
		uint64_t word = load(&s->words[b.at + BLOCK_CELLS + from + i]);
		cells[i] = word ^ b.incarnation;
		blank = blank || word == 0;
	}
	/* Only now do we know that the loads were of this block's memory. */
	FAILPOINT("read/before-check");
	if (!seg_alive(s, b))
		return ERR_GONE;
	return blank ? ERR_CORRUPT : ERR_NONE; /* no salted cell is zero */
}
