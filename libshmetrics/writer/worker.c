#include <stdlib.h>

#include "writer.h"

struct worker *workers;

static bool check_after_reboot(void *context, shmetrics_error *cause)
{
	const struct worker *w = context;
	return !helper_run(&w->helper, "--adopt", w->path, cause);
}

/* In two lines, since one would not hold all the paths. */
static void report_unchecked(void *context, const char *new_path, const char *cause)
{
	report(context, SHMETRICS_LOG_ERROR, "The metrics segment is from before a reboot and cannot be checked, so counting starts from zero: %s", cause);
	report(context, SHMETRICS_LOG_ERROR, "To get the earlier counts back, mend the helper, stop the workers and rename this file to the segment's name: %s", new_path);
}

error_code worker_attach(struct worker *w, const int *on_restart, struct segment *old)
{
	struct segment next;
	error_code err = seg_open(&next, w->path, &w->create, (struct after_reboot){check_after_reboot, report_unchecked, w}, &w->failure);
	if (err)
		return err;
	w->marks = take_over_marks(&next);
	/* A death until here leaves marks that count for nobody. */
	FAILPOINT("join/before-flags");
	if (on_restart)
		clear_if_restart(&next, w->identity, *on_restart);
	start(&next, w->identity);
	*old = w->seg;
	w->seg = next;
	w->attachment++;
	if (!w->families)
		w->kept_attachment = w->attachment;
	order_index_free(&w->orders);
	series_lists_free(&w->lists);
	return ERR_NONE;
}

/* Takes over d. */
static struct family *new_family(struct worker *w, struct definition *d)
{
	struct family *f = calloc(1, sizeof *f);
	struct bucket_index *buckets = new_bucket_index(d);
	struct series *overflow = new_series(f, OVERFLOW_VALUES);
	if (!f || !buckets || !overflow || !make_room_for_name(w)) {
		free(f);
		free(buckets);
		free(overflow);
		return NULL;
	}
	*f = (struct family){.definition = *d, .worker = w, .buckets = buckets, .overflow = overflow, .gauge = &f->own_gauge};
	*d = (struct definition){0};
	return f;
}

static void free_family(struct family *f)
{
	buffer_free(&f->definition.encoded);
	buffer_free(&f->settings.help);
	buffer_free(&f->settings.quantiles);
	free(f->order.declared);
	free(f->buckets);
	free(f->overflow);
	free(f);
}

/* Reports whether d may be registered although another definition has one of its names. */
static bool may_share_name(const struct definition *d, const struct family *other, int replace)
{
	if (replace == SHMETRICS_KEEP_BOTH)
		return other->is_replaced || equal_but_for_labels(d, &other->definition);
	return replace != 0;
}

/* Finds the family that is d, or else one that is d in another order. It fails if any other may not share d's name. */
static error_code family_for(const struct worker *w, const struct definition *d, int replace, struct family **found, shmetrics_error *error)
{
	*found = NULL;
	for (struct family *f = namesakes(w, d->name); f; f = f->next_namesake) {
		const struct definition *other = &f->definition;
		if (!share_a_name(d, other) || (may_share_name(d, f, replace) && !equal_but_for_order(d, other)))
			continue;
		if (!text_equal(other->name, d->name))
			return fail(error, "the %s %s also puts one of its names on the page", type_name(other->type), quote(other->name).text);
		if (!equal_but_for_order(d, other))
			return fail(error, "this registry has it already, as a %s with another type, labels, buckets or mode", type_name(other->type));
		*found = f;
		if (other->id == d->id)
			break;
	}
	return ERR_NONE;
}

static error_code register_family(struct family *f, struct settings *settings)
{
	if (settings->bound_spelling == 0)
		settings->bound_spelling = f->settings.bound_spelling;
	buffer_free(&f->settings.help);
	buffer_free(&f->settings.quantiles);
	f->quantiles.source = (struct extension){0}; /* to compare them again */
	f->settings = *settings;
	*settings = (struct settings){0};
	error_code err = ensure_record(f);
	if (!err)
		revive(f->overflow);
	return err;
}

/* As sweep.Interval, for a TTL in nanoseconds. */
static void shorten_sweep_interval(struct worker *w, uint64_t ttl)
{
	int64_t interval = MAX((int64_t)(ttl / 1000 / 8), (int64_t)50 * MILLISECOND);
	if (ttl != 0 && interval < w->sweep_interval)
		w->sweep_interval = interval;
}

/* Gives up the worker's other families that have one of f's names, so that the sweeper removes them. */
static void replace_others(const struct family *f)
{
	for (struct family *other = namesakes(f->worker, f->definition.name); other; other = other->next_namesake) {
		if (!share_a_name(&f->definition, &other->definition) || equal_but_for_order(&f->definition, &other->definition))
			continue;
		other->is_replaced = true;
		/* A death before this ends the worker's use just as well. */
		if (is_current(other->worker, other->attachment))
			clear_use(segment_of(other), other->record);
	}
}

/* Tells the sweeper that neither of two families which differ in their labels is a later version of the other. */
static void keep_variants(struct family *f)
{
	for (struct family *other = namesakes(f->worker, f->definition.name); other; other = other->next_namesake) {
		if (other->is_replaced || !equal_but_for_labels(&f->definition, &other->definition) || equal_but_for_order(&f->definition, &other->definition))
			continue;
		struct family *both[] = {other, f};
		for (size_t i = 0; i < LENGTH(both); i++) {
			bool was_marked = both[i]->labels_vary;
			both[i]->labels_vary = true;
			if (!was_marked)
				(void)ensure_record(both[i]);
		}
	}
}

error_code worker_register(struct worker *w, struct definition *d, struct settings *settings, int replace, struct family **f, shmetrics_error *error)
{
	struct family *related;
	if (family_for(w, d, replace, &related, error))
		return ERR_OTHER;
	bool is_new = !related || related->definition.id != d->id;
	*f = is_new ? new_family(w, d) : related;
	error_code err = *f ? register_family(*f, settings) : ERR_NO_MEMORY;
	if (err) {
		fail(error, "%s", err == ERR_OTHER ? "its definition has the same hash as another metric's" : error_text(err));
		if (err == ERR_CLOSED && !w->closed)
			fail(error, "%s", w->failure.text);
		if (*f && is_new)
			free_family(*f);
		return err;
	}
	if (is_new) {
		(*f)->gauge = related ? related->gauge : (*f)->gauge;
		add_family(*f);
	}
	(*f)->is_replaced = false;
	if (replace == SHMETRICS_KEEP_BOTH)
		keep_variants(*f);
	else if (replace != 0)
		replace_others(*f);
	shorten_sweep_interval(w, (*f)->settings.cells[CELL_TTL]);
	return ERR_NONE;
}
