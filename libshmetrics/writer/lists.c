/* Finding records by walking buckets, or by following the ring. */

#include <stdlib.h>

#include "writer.h"

void visit_buckets(const struct segment *s, uint32_t first, uint32_t end, record_visit *visit, void *context)
{
	struct records chain = {0};
	for (uint32_t bucket = first; bucket < end; bucket++) {
		if (link_head(load(seg_bucket(s, bucket))) == 0)
			continue;
		seg_live_members(s, bucket, &chain);
		for (size_t i = 0; i < chain.len; i++)
			visit(context, chain.items[i]);
	}
	free(chain.items);
}

void follow_additions(const struct segment *s, uint64_t *next, uint32_t first, uint32_t end, record_visit *visit, void *context)
{
	struct counts c = seg_counts(s);
	uint64_t last = c.keys + c.deletes;
	/* Reading all the buckets is less work than a long stretch of the ring. */
	bool in_ring = last - *next <= UINT64_C(16) * (end - first);
	/* The change after the last counted one may have been made too. */
	for (uint64_t n = *next; in_ring && n <= last; n++) {
		uint32_t bucket;
		bool deleted;
		bool known = seg_change(s, n, &bucket, &deleted);
		in_ring = known || n == last;
		if (known && !deleted && bucket >= first && bucket < end)
			visit_buckets(s, bucket, bucket + 1, visit, context);
	}
	if (!in_ring)
		visit_buckets(s, first, end, visit, context);
	*next = last;
}

void series_lists_free(struct series_lists *all)
{
	for (size_t i = 0; i < all->len; i++)
		set_free(&all->by_id[i].records);
	free(all->by_id);
	*all = (struct series_lists){0};
}

int compare_ids(const void *a, const void *b)
{
	family_id first = *(const family_id *)a;
	family_id second = *(const family_id *)b;
	return (first > second) - (first < second);
}

/* Searches the first len lists. */
static struct series_list *find_list(const struct series_lists *all, size_t len, family_id id)
{
	return len > 0 ? bsearch(&id, all->by_id, len, sizeof *all->by_id, compare_ids) : NULL;
}

static void append_list(struct series_lists *all, family_id id)
{
	struct series_list *lists = make_room(all->by_id, all->len, &all->capacity, sizeof *lists);
	if (!lists)
		return;
	all->by_id = lists;
	all->by_id[all->len++] = (struct series_list){.id = id};
}

static bool may_be_listed_next(const struct family *other, const struct family *f)
{
	if (!is_current(f->worker, other->attachment) || other->definition.type != f->definition.type)
		return false;
	return series_count(family_cell(segment_of(f), other->record, CELL_SERIES_COUNT)) <= MOST_LISTED_AHEAD;
}

/* A new list needs a reading of the whole dictionary. If the worker lists many families, that one serves the others too. */
static void add_lists(const struct family *f)
{
	struct series_lists *all = &f->worker->lists;
	size_t sorted = all->len;
	append_list(all, f->order.stored_id);
	for (const struct family *other = f->worker->families; sorted >= FEW_LISTED && other; other = other->next) {
		family_id id = other->order.stored_id;
		/* A family that shares another's gauge is that one in another order, and has its id. */
		if (id != f->order.stored_id && other->gauge == &other->own_gauge && may_be_listed_next(other, f) && !find_list(all, sorted, id))
			append_list(all, id);
	}
	if (all->len > 0)
		qsort(all->by_id, all->len, sizeof *all->by_id, compare_ids);
	all->next_change = 0;
}

struct listing {
	struct worker *worker;
	bool complete;
};

static void add_if_listed(void *context, record r)
{
	struct listing *l = context;
	struct worker *w = l->worker;
	struct series_list *list = find_list(&w->lists, w->lists.len, seg_key_start(&w->seg, r));
	if (list && !set_add(&list->records, &w->seg, r))
		l->complete = false;
}

struct record_set *list_series(const struct family *f)
{
	const struct segment *s = segment_of(f);
	struct series_lists *all = &f->worker->lists;
	if (!find_list(all, all->len, f->order.stored_id))
		add_lists(f);
	struct listing l = {f->worker, true};
	follow_additions(s, &all->next_change, catalog_buckets(&s->layout), s->layout.buckets.length, add_if_listed, &l);
	if (!l.complete)
		all->next_change = 0;
	struct series_list *list = find_list(all, all->len, f->order.stored_id);
	return list && l.complete ? &list->records : NULL;
}
