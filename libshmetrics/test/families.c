/* Commands that look at all of a worker's families. */

#include <stdio.h>
#include <stdlib.h>

#include "actor.h"

void run_orders(char **words) { (void)words, answer("%zu", worker_of(registry)->orders.len); }

/* Registers so many counters without labels, from f0_total on. */
void run_families(char **words)
{
	for (int i = 0; i < strtol(words[0], NULL, 10); i++) {
		char name[32];
		(void)snprintf(name, sizeof name, "f%d_total", i);
		shmetrics_metric metric;
		if (shmetrics_register(registry, &(shmetrics_definition){.type = SHMETRICS_COUNTER, .name = text_of(name)}, &metric, NULL))
			abort();
	}
}

/* Answers how many families a registration of this name is compared with. */
void run_namesakes(char **words)
{
	int count = 0;
	for (struct family *f = namesakes(worker_of(registry), text_of(words[0])); f; f = f->next_namesake)
		count++;
	answer("%d", count);
}

/* Answers how many of run_families' counters the segment lacks. With a word, it first deletes them. */
void run_missing_families(char **words)
{
	struct worker *w = worker_of(registry);
	int missing = 0;
	for (struct family *f = w->families; f; f = f->next) {
		if (!has_prefix(f->definition.name, text_of("f")))
			continue;
		if (words[0])
			seg_delete(&w->seg, f->record);
		missing += !is_current(w, f->attachment) || !seg_alive(&w->seg, f->record);
	}
	answer("%d", missing);
}
