/* A family's id depends on the order of its labels, so the first order to be registered is kept, and later workers adopt it. */

#include <stdlib.h>

#include "writer.h"

bool new_label_order(const struct definition *declared, const struct definition *stored, struct label_order *order)
{
	*order = (struct label_order){stored->id, NULL};
	if (declared->id == stored->id)
		return true;
	order->declared = calloc(MAX_LABELS, 1);
	text rest = stored->labels;
	text label;
	for (size_t i = 0; order->declared && next_value(&rest, &label); i++)
		order->declared[i] = (uint8_t)index_of_value(declared->labels, label);
	return order->declared != NULL;
}

/* Appends the values that have these indexes. An overflow series has no values to reorder. */
static void append_reordered(struct buffer *b, text values, const uint8_t *indexes, size_t count)
{
	text list[MAX_LABELS];
	size_t found = 0;
	for (text rest = values; indexes && found < count && next_value(&rest, &list[found]);)
		found++;
	if (!indexes || found != count) {
		buffer_append_text(b, values);
		return;
	}
	for (size_t i = 0; i < count; i++)
		buffer_append(b, list[indexes[i]].data, list[indexes[i]].len + 1);
}

void append_stored_key(struct buffer *key, const struct family *f, text values)
{
	buffer_append(key, &f->order.stored_id, sizeof(family_id));
	append_reordered(key, values, f->order.declared, f->definition.label_count);
}

void append_declared_values(struct buffer *b, struct label_order order, size_t label_count, text stored_values)
{
	uint8_t stored[MAX_LABELS] = {0};
	for (size_t i = 0; order.declared && i < label_count; i++)
		stored[order.declared[i]] = (uint8_t)i;
	append_reordered(b, stored_values, order.declared ? stored : NULL, label_count);
}

void order_index_free(struct order_index *x)
{
	set_free(&x->seen);
	free(x->entries);
	*x = (struct order_index){0};
}

/* Makes room for one more entry. A full index forgets its deleted families, and grows only if most are alive. */
static bool make_room_in_index(struct order_index *x, const struct segment *s)
{
	if (x->len < x->capacity)
		return true;
	size_t alive = 0;
	for (size_t i = 0; i < x->len; i++) {
		if (seg_alive(s, x->entries[i].record))
			x->entries[alive++] = x->entries[i];
	}
	x->len = alive;
	if (2 * alive < x->capacity)
		return true;
	struct order_entry *grown = make_room(x->entries, x->capacity, &x->capacity, sizeof *grown);
	if (grown)
		x->entries = grown;
	return x->len < x->capacity;
}

static void index_family(void *context, record r)
{
	struct worker *w = context;
	struct order_index *x = &w->orders;
	struct definition d = {0};
	bool is_new = !set_find(&x->seen, r) && set_add(&x->seen, &w->seg, r);
	if (is_new && !read_definition(&w->seg, r, &d) && d.label_count > 1 && make_room_in_index(x, &w->seg))
		x->entries[x->len++] = (struct order_entry){unordered_id(&d), r};
	buffer_free(&d.encoded);
}

/* Replaces list with the segment's families that are f in any order of its labels. */
static void find_orders(struct family *f, struct records *list)
{
	struct segment *s = segment_of(f);
	struct order_index *x = &f->worker->orders;
	follow_additions(s, &x->next_change, 0, catalog_buckets(&s->layout), index_family, f->worker);
	uint64_t wanted = unordered_id(&f->definition);
	struct definition d = {0};
	list->len = 0;
	for (size_t i = 0; i < x->len; i++) {
		record r = x->entries[i].record;
		if (x->entries[i].unordered_id == wanted && !read_definition(s, r, &d) && equal_but_for_order(&f->definition, &d))
			records_append(list, r);
	}
	buffer_free(&d.encoded);
}

/* Returns the family that the page shows, or the zero record if all are only proposals. */
static record latest_registered(const struct segment *s, const struct records *families)
{
	record latest = {0};
	uint64_t latest_stamp = 0;
	for (size_t i = 0; i < families->len; i++) {
		uint64_t stamp = family_cell(s, families->items[i], CELL_REGISTERED);
		if (stamp > latest_stamp) {
			latest = families->items[i];
			latest_stamp = stamp;
		}
	}
	return latest;
}

/* Gives a family's record a proposal's stamp if it has none. It returns the one that it has, or zero if it is gone. */
static uint64_t stamp_proposal(struct segment *s, record r)
{
	uint64_t stamp = seg_stamp(s, 0);
	struct cells cells = seg_cells(s, r);
	for (uint64_t old; seg_load_to_write(s, r, &cells, CELL_PROPOSED, &old);) {
		if (old != 0)
			return old;
		if (cells_swap(&cells, CELL_PROPOSED, 0, stamp))
			return stamp;
	}
	return 0;
}

static error_code earliest_proposal(struct segment *s, const struct records *proposals, record *earliest)
{
	uint64_t earliest_stamp = UINT64_MAX;
	for (size_t i = 0; i < proposals->len; i++) {
		uint64_t stamp = stamp_proposal(s, proposals->items[i]);
		if (stamp == 0)
			return ERR_GONE;
		if (stamp < earliest_stamp) {
			*earliest = proposals->items[i];
			earliest_stamp = stamp;
		}
	}
	return ERR_NONE;
}

/* Gives f's definition in the order that it was last stored in, which workers of the first release bring to a new file. */
static error_code proposal(const struct family *f, struct definition *d)
{
	const struct definition *own = &f->definition;
	buffer_append(&d->encoded, own->encoded.data, own->encoded.len - own->labels.len);
	append_reordered(&d->encoded, own->labels, f->order.declared, own->label_count);
	return decode_definition(d) ? ERR_NONE : ERR_NO_MEMORY;
}

/*
 * Several workers may propose at once, and none waits. Each stamps its proposal, then
 * every other that it finds unstamped. One that it does not find gets a later stamp
 * than its own. So all of them see the same proposal as the earliest.
 */
static error_code propose(struct family *f, const struct definition *d, struct records *proposals, record *winner)
{
	struct segment *s = segment_of(f);
	record own;
	error_code err = insert_family(s, d, f->settings.cells, &own);
	if (err)
		return err;
	/* A death from here on leaves an empty family, which the sweeper removes. */
	FAILPOINT("register/proposed");
	if (stamp_proposal(s, own) == 0)
		return ERR_GONE;
	find_orders(f, proposals);
	*winner = latest_registered(s, proposals);
	if (winner->at == 0)
		err = earliest_proposal(s, proposals, winner);
	if (!err && winner->at != 0 && !record_equal(*winner, own) && family_cell(s, own, CELL_REGISTERED) == 0)
		seg_delete(s, own); /* or it would count as a conflict for a minute */
	return err;
}

error_code agree_on_order(struct family *f, struct definition *agreed)
{
	error_code err = proposal(f, agreed);
	if (err || f->definition.label_count < 2)
		return err;
	struct records families = {0};
	find_orders(f, &families);
	record winner = latest_registered(segment_of(f), &families);
	if (winner.at == 0)
		err = propose(f, agreed, &families, &winner);
	free(families.items);
	/* With no winner, damage in its chain hides even our own proposal. */
	return err || winner.at == 0 ? err : read_definition(segment_of(f), winner, agreed);
}
