/* What the library's C and Go share. */
#ifndef SHMETRICS_INTERNAL_H
#define SHMETRICS_INTERNAL_H

#include <stdbool.h>

#include "shmetrics.h"

/* The updates that C leaves to Go. */
enum { COUNTER_ADD, GAUGE_ADD, GAUGE_SET, OBSERVE, FINISH_SUM };

extern bool shmetrics_forked __attribute__((visibility("hidden")));

#endif
