/*
 * Starting a program behind the host's back.
 *
 * The host's child has no exit signal, so it causes no SIGCHLD and the host's wait
 * does not see it. It starts the program as a child of its own, and ends. Both share
 * the host's memory until then, as with vfork, and so only make system calls.
 */

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helper.h"

/* The same on every processor, and missing from old headers. */
enum { CALL_CLOSE_RANGE = 436 };
enum { STACK_BYTES = 64 << 10, COPY_FD = 3, SIGNALS = 64 };

struct launch {
	const char *program;
	int copy;   /* the program as a memfd, or -1 */
	int errors; /* its standard error, or -1 */
	char *const *arguments;
	char *const *environment;
	char *stacks;
	bool wait;
	int pid, status, cause;
};

/* What getdents64 gives. */
struct listed {
	uint64_t inode, next;
	unsigned short length;
	unsigned char type;
	char name[];
};

/* Closes the descriptors that /proc lists. Counting up to the limit could take minutes: a container's may be 2^30. */
static void close_listed(int first)
{
	long folder = syscall(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_Alignas(struct listed) char entries[2048];
	for (long length = 0; (length = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
		for (long at = 0; at < length;) {
			const struct listed *entry = (const void *)&entries[at];
			long fd = 0; /* which "." and ".." stay */
			for (const char *digit = entry->name; *digit >= '0' && *digit <= '9'; digit++)
				fd = 10 * fd + (*digit - '0');
			if (fd >= first && fd != folder)
				syscall(SYS_close, fd);
			at += entry->length;
		}
	}
	syscall(SYS_close, folder);
}

static void close_from(int first)
{
	if (syscall(CALL_CLOSE_RANGE, first, ~0U, 0) != 0) /* Linux before 5.9 */
		close_listed(first);
}

/* Leaves only the three standard descriptors, and the program's copy. */
static void arrange_descriptors(const struct launch *l)
{
	/* First out of the way, since a host that has closed its standard descriptors gets their numbers again. */
	long copy = syscall(SYS_fcntl, l->copy, F_DUPFD, COPY_FD + 1);
	long errors = syscall(SYS_fcntl, l->errors, F_DUPFD, COPY_FD + 1);
	for (int fd = 0; fd < COPY_FD; fd++) {
		syscall(SYS_close, fd);
		syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
	}
	if (errors >= 0)
		syscall(SYS_dup3, errors, STDERR_FILENO, 0);
	if (copy >= 0)
		syscall(SYS_dup3, copy, COPY_FD, O_CLOEXEC);
	close_from(copy >= 0 ? COPY_FD + 1 : COPY_FD);
}

/* A soft limit is meant for the host. Go's runtime reserves far more address space than it uses. */
static void lift_soft_limit(int resource)
{
	struct rlimit limit;
	if (syscall(SYS_prlimit64, 0, resource, NULL, &limit) != 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	syscall(SYS_prlimit64, 0, resource, &limit, NULL);
}

static int run_program(void *argument)
{
	struct launch *l = argument;
	setsid();
	arrange_descriptors(l);
	lift_soft_limit(RLIMIT_AS);
	lift_soft_limit(RLIMIT_DATA);
	syscall(SYS_chdir, "/");
	const uint64_t no_signals = 0;
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, NULL, sizeof no_signals);
	if (l->copy >= 0)
		syscall(SYS_execveat, COPY_FD, "", l->arguments, l->environment, AT_EMPTY_PATH);
	else
		syscall(SYS_execve, l->program, l->arguments, l->environment);
	l->cause = errno;
	return 1;
}

static int start_and_leave(void *argument)
{
	struct launch *l = argument;
	const uint64_t default_action[4] = {0};
	for (int number = 1; number <= SIGNALS; number++)
		syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
	l->pid = clone(run_program, l->stacks + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, l);
	if (l->pid < 0)
		l->cause = errno;
	else if (l->wait || l->cause != 0)
		syscall(SYS_wait4, l->pid, &l->status, 0, NULL);
	return 0;
}

/* Copies a program that has lost its execute bit, as "install -m 644" leaves it. */
static int executable_copy(const char *program)
{
	const unsigned close_on_exec = 1; /* MFD_CLOEXEC */
	int file = open(program, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return -1;
	int copy = (int)syscall(SYS_memfd_create, "privileged", close_on_exec);
	ssize_t sent = 1;
	while (copy >= 0 && sent > 0)
		sent = sendfile(copy, file, NULL, 1 << 30);
	close(file);
	if (sent >= 0)
		return copy;
	close(copy);
	return -1;
}

static void launch(struct launch *l)
{
	sigset_t all;
	sigset_t hosts;
	sigfillset(&all);
	/* A handler of the host's must not run in a child that shares its memory. On Linux this is the thread's own mask. */
	sigprocmask(SIG_SETMASK, &all, &hosts);
	int child = clone(start_and_leave, l->stacks + (size_t)2 * STACK_BYTES, CLONE_VM | CLONE_VFORK, l);
	if (child < 0)
		l->cause = errno;
	else
		waitpid(child, NULL, __WALL);
	sigprocmask(SIG_SETMASK, &hosts, NULL);
}

error_code spawn(char *const arguments[], bool wait, struct child *child, shmetrics_error *error)
{
	const char *program = arguments[0];
	char *const environment[] = {NULL};
	struct launch l = {.program = program, .copy = -1, .arguments = arguments, .environment = environment, .wait = wait, .status = -1};
	l.errors = last_words_open(&child->words);
	if (access(program, X_OK) != 0)
		l.copy = executable_copy(program);
	l.stacks = malloc((size_t)2 * STACK_BYTES);
	if (l.stacks)
		launch(&l);
	else
		l.cause = ENOMEM;
	free(l.stacks);
	if (l.copy >= 0)
		close(l.copy);
	if (l.errors >= 0)
		close(l.errors);
	child->pid = l.cause == 0 ? l.pid : 0;
	child->status = l.status;
	if (l.cause == 0)
		return ERR_NONE;
	bool lacks_resources = l.cause == EAGAIN || l.cause == ENOMEM || l.cause == EMFILE;
	return fail(error, "cannot start the helper %s: %s%s", program, strerror(l.cause),
		lacks_resources ? "" : ": install shmetrics' program privileged there, with mode 755");
}
