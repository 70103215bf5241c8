/* Finding the families of a worker that may want the same name on the page. */

#include <stdlib.h>

#include "writer.h"

/* Families that share a name have the same stem. */
static text stem_of(text name)
{
	for (;;) {
		if (has_suffix(name, text_of("_bucket")))
			name.len -= strlen("_bucket");
		else if (has_suffix(name, text_of("_count")))
			name.len -= strlen("_count");
		else if (has_suffix(name, text_of("_sum")))
			name.len -= strlen("_sum");
		else
			return name;
	}
}

static struct family **chain_of(const struct worker *w, text name)
{
	return &w->names.chains[hash_sum(w->key_seed, stem_of(name)) & (w->names.capacity - 1)];
}

struct family *namesakes(const struct worker *w, text name) { return w->names.capacity > 0 ? *chain_of(w, name) : NULL; }

static void link_name(struct family *f)
{
	struct family **chain = chain_of(f->worker, f->definition.name);
	f->next_namesake = *chain;
	*chain = f;
}

bool make_room_for_name(struct worker *w)
{
	if (w->names.len < w->names.capacity)
		return true;
	size_t capacity = MAX(2 * w->names.capacity, 8);
	struct family **chains = calloc(capacity, sizeof(struct family *));
	if (!chains)
		return false;
	free(w->names.chains);
	w->names.chains = chains;
	w->names.capacity = capacity;
	for (struct family *f = w->families; f; f = f->next)
		link_name(f);
	return true;
}

void add_family(struct family *f)
{
	struct worker *w = f->worker;
	f->next = w->families;
	w->families = f;
	link_name(f);
	w->names.len++;
}
