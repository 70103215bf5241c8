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

struct listing {
	struct family *family;
	bool complete;
};

static void add_if_of_family(void *context, record r)
{
	struct listing *l = context;
	struct family *f = l->family;
	if (seg_key_start(segment_of(f), r) == f->order.stored_id && !set_add(&f->list.records, segment_of(f), r))
		l->complete = false;
}

bool list_series(struct family *f)
{
	const struct segment *s = segment_of(f);
	struct listing l = {f, true};
	follow_additions(s, &f->list.next_change, catalog_buckets(&s->layout), s->layout.buckets.length, add_if_of_family, &l);
	if (!l.complete)
		f->list.next_change = 0;
	return l.complete;
}
