/*
 * Updates while a worker has no segment, as after a fork with no descriptor left.
 *
 * A dropped step of a gauge would leave it wrong for good, once the step that undoes it
 * had come through. So a gauge's updates wait for the segment. The rest are only counted.
 */

#include <stdlib.h>

#include "writer.h"

/* All that one series has been told: a set, if any, and the steps after it. */
struct waiting_update {
	struct waiting_update *next;
	struct series *series;
	bool has_set, has_steps;
	double set_to, steps;
};

static struct waiting_update *waiting_update_of(const struct series *s)
{
	struct family *f = s->family;
	struct detached *d = &f->worker->detached;
	struct holding *h = add_holding(f, key_hash(f, series_values(s)));
	if (!h || h->waiting || d->waiting_count == MAX_TRACKED_KEYS)
		return h ? h->waiting : NULL;
	struct waiting_update *u = malloc(sizeof *u);
	struct series *copy = new_series(f, series_values(s)); /* the host may release its own */
	if (!u || !copy) {
		free(u);
		free_series(copy);
		return NULL;
	}
	copy->holding = h;
	__atomic_add_fetch(&h->handles, 1, __ATOMIC_RELAXED);
	*u = (struct waiting_update){.next = d->waiting, .series = copy};
	h->waiting = u;
	d->waiting = u;
	d->waiting_count++;
	return u;
}

bool keep_for_later(const struct series *s, struct gauge_update update)
{
	struct waiting_update *u = s->family->worker->closed ? NULL : waiting_update_of(s);
	if (!u)
		return false;
	u->has_steps = !update.is_set;
	u->steps = update.is_set ? 0 : u->steps + update.value;
	if (update.is_set) {
		u->has_set = true;
		u->set_to = update.value;
	}
	return true;
}

static void write_late(struct series *s, struct gauge_update u)
{
	enum reason why = write_gauge(s, u);
	if (why != ACCEPTED)
		refuse(s->family, why);
}

void catch_up(struct worker *w)
{
	for (const struct waiting_update *u = w->detached.waiting; u; u = u->next) {
		if (u->has_set)
			write_late(u->series, (struct gauge_update){.value = u->set_to, .is_set = true});
		if (u->has_steps)
			write_late(u->series, (struct gauge_update){.value = u->steps});
	}
	if (w->report.errors && w->detached.dropped > 0)
		add_count(w->report.errors, (double)w->detached.dropped);
	forget_detached(w);
}

void forget_detached(struct worker *w)
{
	for (struct waiting_update *u = w->detached.waiting, *next; u; u = next) {
		next = u->next;
		u->series->holding->waiting = NULL;
		free_series(u->series);
		free(u);
	}
	seg_close(&w->detached.left);
	w->detached = (struct detached){0};
}
