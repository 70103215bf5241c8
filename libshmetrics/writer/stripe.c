/* A series gets a stripe when one writer often collides with others. A series that is merely shared stays one cell. */

#include <stdlib.h>

#include "writer.h"

static size_t stripe_cells(const struct series *s) { return STRIPE_PAD_BEFORE + value_cells(&s->family->definition) + STRIPE_PAD_AFTER; }

struct extensions stripes_of(const struct series *s)
{
	struct extensions list = {0};
	(void)seg_extensions(segment_of(s->family), s->record, &list);
	size_t stripes = 0;
	for (size_t i = 0; i < list.len; i++) {
		if (extension_kind(list.items[i]) == KIND_STRIPE && list.items[i].block.cells == stripe_cells(s))
			list.items[stripes++] = list.items[i];
	}
	list.len = stripes;
	return list;
}

static void use_stripe(struct series *s, struct extension stripe)
{
	s->target = seg_extension_cells(segment_of(s->family), s->record, stripe);
	s->target.cells += STRIPE_PAD_BEFORE;
	s->stripe = (uint8_t)(stripe.tag + 1);
}

/* Points a new binding at one of its record's stripes, if there are any. It keeps the old stripe if that still exists. */
void choose_stripe(struct series *s, uint8_t old_stripe)
{
	struct extensions stripes = stripes_of(s);
	if (stripes.len > 0)
		use_stripe(s, stripes.items[random_word() % stripes.len]);
	for (size_t i = 0; i < stripes.len; i++) {
		if (stripes.items[i].tag + 1 == old_stripe)
			use_stripe(s, stripes.items[i]);
	}
	free(stripes.items);
}

/* Moves to another stripe that exists, or to one more. With no room for that, it stays. */
void switch_stripe(struct series *s)
{
	uint64_t next = 0;
	if (s->stripe != 0) {
		struct extensions stripes = stripes_of(s);
		uint64_t choices = MAX(MIN(stripes.len + 1, MAX_STRIPES), 2);
		next = (s->stripe + random_word() % (choices - 1)) % choices;
		free(stripes.items);
	}
	struct extension stripe;
	bool created;
	if (!extend(s, KIND_STRIPE, next, (struct spec){.cells = stripe_cells(s)}, OPTIONAL, &stripe, &created) && stripe.block.cells == stripe_cells(s))
		use_stripe(s, stripe);
}

void note_lost_swaps(struct series *s)
{
	int64_t now = steady_micros();
	bool contended = now - s->since < CONTENDED_WITHIN;
	/* Threads that share a handle move together, so more stripes would not part them. */
	bool among_threads = s->stripe != 0 && s->has_lost && s->last_loser != pthread_self();
	s->since = now;
	if (s->stripe == 0 || !s->has_lost)
		s->last_loser = pthread_self();
	else if (among_threads)
		s->last_loser = (pthread_t)0;
	s->has_lost = true;
	if (contended && !among_threads && series_current(s))
		switch_stripe(s);
}
