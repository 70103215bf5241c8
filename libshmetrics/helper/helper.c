/*
 * When to start a helper. The library never ends one. It starts another with
 * --replace, which tests the running one, and either takes over or leaves.
 */

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "helper.h"

enum { CALL_PIDFD_OPEN = 434 };

/* How long a helper may take from its start to its lock, before another is started. */
enum { STARTING_TIME = 5 * SECOND };

/* How long a process puts up with a helper of another version, so that two versions side by side do not keep replacing each other's. */
enum { TOLERANCE = 60 * SECOND };

/* What Go's runtime reserves, with room for a large page. The helper also maps the segment twice. */
#define HELPER_ADDRESS_SPACE (INT64_C(2) << 30)

/* A program's first page holds its build id. */
static uint64_t version_of(const char *program)
{
	char start[PAGE_BYTES];
	size_t len = read_small_file(program, start, sizeof start);
	return hash_sum((struct hash_key){0}, (text){start, len});
}

struct running { bool any, of_our_version; };

static struct running running_helpers(const struct segment *s, uint64_t version)
{
	int fd = seg_reopen(s);
	if (fd < 0)
		return (struct running){0};
	struct running r = {locked(fd, LOCK_HELPER), locked(fd, helper_version_lock(version))};
	close(fd);
	return r;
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

/* Adds to a helper's failure that a hard limit on address space is the likely cause, if it is. */
static error_code blame_address_limit(int64_t mapped, shmetrics_error *error)
{
	struct rlimit limit;
	uint64_t needed = (uint64_t)(HELPER_ADDRESS_SPACE + mapped);
	if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_max >= needed)
		return ERR_OTHER;
	return wrap(error, "the hard limit on address space (ulimit -v, LimitAS, limit-as) is %llu MiB, and the helper needs up to %llu",
		(unsigned long long)limit.rlim_max >> 20, (unsigned long long)needed >> 20);
}

static error_code explain_end(const struct child *child, const char *program, shmetrics_error *error)
{
	text words = last_words_line(&child->words);
	if (words.len == 0)
		return fail(error, "the helper %s ended without a word: install this version's privileged there", program);
	return fail(error, "the helper %s failed: %.*s", program, (int)words.len, words.data);
}

/* rival is the socket of the helper to replace, empty if that has none, or NULL if no helper runs. */
static error_code start(struct helper *h, const struct segment *s, char *program, char *rival, shmetrics_error *error)
{
	char *const alone[] = {program, "helper", "--segment", (char *)s->path, NULL};
	char *const replacing[] = {program, "helper", "--replace", rival, "--segment", (char *)s->path, NULL};
	h->started = steady_micros();
	h->seen_running = false;
	return spawn(rival ? replacing : alone, false, &h->child, error);
}

static void note_version(struct helper *h, uint64_t version)
{
	if (version != h->version)
		h->content_at = 0; /* the program has been upgraded */
	h->version = version;
}

error_code helper_ensure(struct helper *h, const struct segment *s, bool was_silent, struct helper_socket *socket, shmetrics_error *error)
{
	char program[PATH_BYTES];
	error_code missing = find_helper(h->given, program, error);
	if (!missing)
		note_version(h, version_of(program));
	bool recent = h->child.pid != 0 && steady_micros() - h->started < STARTING_TIME;
	bool has_spoken = h->child.pid != 0 && last_words_line(&h->child.words).len > 0;
	/* Before the locks are tested, since ours ends at once if another has them. */
	bool ended = (recent || has_spoken) && has_ended(h->child.pid);
	if (ended)
		h->child.pid = 0;
	struct running running = running_helpers(s, h->version);
	find_socket(s, socket);
	if (missing)
		return running.any ? ERR_NONE : missing;
	if (running.of_our_version) {
		h->seen_running = true;
		h->content_at = steady_micros();
	} else if (recent && !ended && (!h->seen_running || !running.any)) {
		socket->listens = false; /* ours is starting or dying, and whoever listens there is another */
		return ERR_NONE;
	}
	bool failed = ended && (last_words_line(&h->child.words).len > 0 || (!h->seen_running && !running.any));
	if (failed && !(running.any && socket->listens)) {
		explain_end(&h->child, program, error);
		return blame_address_limit(2 * s->ceiling, error);
	}
	if (!running.any) {
		socket->listens = false; /* it may be a helper of an earlier file */
		return start(h, s, program, NULL, error);
	}
	if (was_silent && due(&h->doubted_at, STARTING_TIME))
		return start(h, s, program, socket->listens ? socket->path : "", error);
	if (running.of_our_version || !socket->listens || !due(&h->content_at, TOLERANCE))
		return ERR_NONE;
	socket->listens = false;
	return start(h, s, program, socket->path, error);
}

error_code helper_run(const struct helper *h, const char *task, const char *segment_path, shmetrics_error *error)
{
	char program[PATH_BYTES];
	char *const arguments[] = {program, "helper", (char *)task, "--segment", (char *)segment_path, NULL};
	struct child child = {0};
	error_code err = find_helper(h->given, program, error);
	if (!err)
		err = spawn(arguments, true, &child, error);
	if (!err && child.status != 0) {
		explain_end(&child, program, error);
		err = blame_address_limit(0, error);
	}
	last_words_forget(&child.words);
	return err;
}
