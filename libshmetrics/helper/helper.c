#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "helper.h"

enum { CALL_PIDFD_OPEN = 434 };

/* How long a helper may take from its start to its lock, before another is started. */
enum { STARTING_TIME = 5 * SECOND };

static bool helper_runs(const struct segment *s)
{
	int fd = seg_reopen(s);
	if (fd < 0)
		return false;
	bool runs = locked(fd, LOCK_HELPER);
	close(fd);
	return runs;
}

/* Unlike kill, a pidfd also tells of a zombie, which a container's first process may never reap. */
static bool has_ended(int pid)
{
	struct pollfd ended = {(int)syscall(CALL_PIDFD_OPEN, pid, 0), POLLIN, 0};
	if (ended.fd < 0)
		return kill(pid, 0) != 0;
	int ready = poll(&ended, 1, 0);
	close(ended.fd);
	return ready > 0;
}

error_code helper_ensure(struct helper *h, const struct segment *s, shmetrics_error *error)
{
	bool starting = h->pid != 0 && steady_micros() - h->started < STARTING_TIME;
	/* Before the lock is tested, since ours ends at once if another has that. */
	bool ended = starting && has_ended(h->pid);
	if (helper_runs(s)) {
		h->pid = 0;
		return ERR_NONE;
	}
	if (starting && !ended)
		return ERR_NONE;
	h->pid = 0;
	char program[PATH_BYTES];
	if (find_helper(h->given, program, error))
		return ERR_OTHER;
	if (ended)
		return fail(error, "the helper ended at its start: install this version's privileged, or see why with: %s helper --segment %s", program, s->path);
	char *const arguments[] = {program, "helper", "--segment", (char *)s->path, NULL};
	h->started = steady_micros();
	return spawn(program, arguments, &h->pid, NULL, error);
}

error_code helper_adopt(const struct helper *h, const char *segment_path, shmetrics_error *error)
{
	char program[PATH_BYTES];
	char *const arguments[] = {program, "helper", "--adopt", "--segment", (char *)segment_path, NULL};
	int pid;
	int status;
	if (find_helper(h->given, program, error) || spawn(program, arguments, &pid, &status, error))
		return ERR_OTHER;
	return status == 0 ? ERR_NONE : fail(error, "this failed: %s helper --adopt --segment %s", program, segment_path);
}
