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
	int copy; /* the program as a memfd, or -1 */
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

static int run_program(void *argument)
{
	struct launch *l = argument;
	setsid();
	if (l->copy >= 0 && l->copy != COPY_FD)
		dup3(l->copy, COPY_FD, O_CLOEXEC);
	close_from(l->copy >= 0 ? COPY_FD + 1 : COPY_FD);
	for (int fd = 0; fd < COPY_FD; fd++) {
		syscall(SYS_close, fd);
		syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
	}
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

error_code spawn(const char *program, char *const arguments[], int *pid, int *status, shmetrics_error *error)
{
	char *const environment[] = {NULL};
	struct launch l = {.program = program, .copy = -1, .arguments = arguments, .environment = environment, .wait = status != NULL, .status = -1};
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
	if (l.cause != 0)
		return fail(error, "cannot start the helper %s: %s: install shmetrics' program privileged there, with mode 755", program, strerror(l.cause));
	*pid = l.pid;
	if (status)
		*status = l.status;
	return ERR_NONE;
}
