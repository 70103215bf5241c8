/* A worker that tests drive one line at a time. internal/testutil/ctest describes the lines. */
#ifndef SHMETRICS_ACTOR_H
#define SHMETRICS_ACTOR_H

#include "../api/api.h"

enum { MAX_ITEMS = 16 };

/* The items of a word such as a,b%20c, decoded in place. The word - has none. */
struct list {
	text items[MAX_ITEMS];
	size_t len;
};

struct list split(char *word);
struct metric {
	char name[64];
	int type;
	shmetrics_metric handle;
};

extern shmetrics_registry registry;
const struct metric *metric_named(const char *name);
void answer(const char *format, ...) __attribute__((format(printf, 1, 2)));
int add(const struct metric *m, shmetrics_series *series, double step);

/* host.c has the commands that act like a host. Each gets the words after its name. */
void run_fork(char **words);
void run_keep_on_fork(char **words);
void run_limit_descriptors(char **words);
void run_become(char **words);
void run_close_descriptors(char **words);
void run_watch_children(char **words);
void run_children(char **words);
void run_memory(char **words);
void run_cancel(char **words);
void run_threads(char **words);
void run_load(char **words);
void run_forbid_tmpfile(char **words);
void run_refuse_zeros(char **words);

/* families.c */
void run_orders(char **words);
void run_families(char **words);
void run_namesakes(char **words);
void run_missing_families(char **words);

/* heap.c has the commands that test the allocator. */
void run_fill_at_random(char **words);
void run_churn_among_gaps(char **words);

/* clock.c */

void run_shift_clock(char **words);

#endif
