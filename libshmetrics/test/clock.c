/* The actor is linked with --wrap=clock_gettime, so that a test can move the clock of a summary's window. */

#include <stdlib.h>

#include "actor.h"

static time_t shift;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names */
int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = __real_clock_gettime(clock, now);
	if (clock == CLOCK_REALTIME_COARSE)
		now->tv_sec += shift;
	return result;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Sets by how many seconds that clock is ahead. */
void run_shift_clock(char **words) { shift = strtol(words[0], NULL, 10); }
