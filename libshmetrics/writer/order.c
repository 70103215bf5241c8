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

static size_t first_place(const struct order_index *x, uint64_t id) { return (id ^ id >> 32) & (x->capacity - 1); }
static size_t next_place(const struct order_index *x, size_t i) { return (i + 1) & (x->capacity - 1); }

static void add_entry(struct order_index *x, struct order_entry entry)
{
	size_t i = first_place(x, entry.unordered_id);
	while (x->entries[i].record.at != 0)
		i = next_place(x, i);
	x->entries[i] = entry;
	x->len++;
}

/* Makes room for one more entry. A full index forgets its deleted families, and is then at most half full. */
static bool make_room_in_index(struct order_index *x, const struct segment *s)
{
	if (4 * x->len < 3 * x->capacity)
		return true;
	size_t alive = 0;
	for (size_t i = 0; i < x->capacity; i++)
		alive += seg_alive(s, x->entries[i].record);
	struct order_index pruned = {.next_change = x->next_change, .seen = x->seen, .capacity = 8};
	while (pruned.capacity < 2 * alive)
		pruned.capacity *= 2;
	pruned.entries = calloc(pruned.capacity, sizeof *pruned.entries);
	if (!pruned.entries)
		return false;
	for (size_t i = 0; i < x->capacity; i++) {
		if (seg_alive(s, x->entries[i].record))
			add_entry(&pruned, x->entries[i]);
	}
	free(x->entries);
	*x = pruned;
	return true;
}

static void index_family(void *context, record r)
{
	struct worker *w = context;
	struct order_index *x = &w->orders;
	struct definition d = {0};
	bool is_new = !set_has(&x->seen, r) && set_add(&x->seen, &w->seg, r);
	if (is_new && !read_definition(&w->seg, r, &d) && d.label_count > 1 && make_room_in_index(x, &w->seg))
		add_entry(x, (struct order_entry){unordered_id(&d), r});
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
	for (size_t i = first_place(x, wanted); x->capacity > 0 && x->entries[i].record.at != 0; i = next_place(x, i)) {
		record r = x->entries[i].record;
		if (x->entries[i].unordered_id == wanted && !read_definition(s, r, &d) && equal_but_for_order(&f->definition, &d))
			records_append(list, r);
	}
	buffer_free(&d.encoded);
}

static bool is_registered(const struct segment *s, record r) { return family_cell(s, r, CELL_REGISTERED) != 0; }

static bool is_unregistered(void *segment, record r) { return !is_registered(segment, r); }

/* Returns the family with the latest registration, or else any, or else the zero record. */
static record latest_of(const struct segment *s, const struct records *families)
{
	record latest = {0};
	for (size_t i = 0; i < families->len; i++) {
		if (family_cell(s, families->items[i], CELL_REGISTERED) >= family_cell(s, latest, CELL_REGISTERED))
			latest = families->items[i];
	}
	return latest;
}

/* Two workers may insert different orders at once. At least one finds the other's here, takes its own back, and starts over. */
static error_code yield_to_rival(struct family *f, record own, struct records *orders)
{
	/* A death here leaves an empty family, whose order the next worker adopts. */
	FAILPOINT("register/inserted");
	find_orders(f, orders);
	bool has_rival = false;
	for (size_t i = 0; i < orders->len; i++)
		has_rival |= !record_equal(orders->items[i], own);
	if (!has_rival || is_registered(segment_of(f), own))
		return ERR_NONE;
	/* Another worker may be adopting it. Its registration clears the idle mark. */
	(void)delete_if(segment_of(f), own, is_unregistered, segment_of(f));
	return ERR_GONE;
}

error_code insert_in_agreed_order(struct family *f, struct definition *agreed, record *r)
{
	struct segment *s = segment_of(f);
	bool has_orders = f->definition.label_count > 1;
	struct records orders = {0};
	/* Only the agreed order is ever registered, so most workers need not read the other families. */
	record latest = has_orders ? find_family(s, f->definition.id) : (record){0};
	if (has_orders && !is_registered(s, latest)) {
		find_orders(f, &orders);
		latest = latest_of(s, &orders);
	}
	bool settled = is_registered(s, latest);
	error_code err = ERR_NONE;
	if (latest.at != 0)
		err = read_definition(s, latest, agreed);
	else if (!buffer_append_text(&agreed->encoded, buffer_text(&f->definition.encoded)) || !decode_definition(agreed))
		err = ERR_NO_MEMORY;
	if (!err && settled) {
		*r = latest;
		err = seg_touch(s, latest) ? ERR_NONE : ERR_GONE;
	} else if (!err) {
		err = insert_family(s, agreed, f->settings.cells, r);
		if (!err && has_orders)
			err = yield_to_rival(f, *r, &orders);
	}
	free(orders.items);
	return err;
}
