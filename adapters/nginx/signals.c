//go:build linux

/* Keeps the host's signals away from Go's threads. */

#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>
#include <unistd.h>

static sigset_t host_mask;
static struct sigaction host_action; /* for SIGCHLD */

static bool host_blocks_sigchld(void) { return sigismember(&host_mask, SIGCHLD); }

/*
 * Go unblocks SIGCHLD in every thread that it runs in. nginx's handler would
 * then reap the children that system() and OpenResty's ngx.pipe wait for with
 * the signal blocked. So a thread that should not have got it blocks it from
 * here on, and sends it again.
 */
static void on_sigchld(int sig, siginfo_t *info, void *context)
{
	if (host_blocks_sigchld() || gettid() != getpid()) {
		int interrupted = errno;
		sigaddset(&((ucontext_t *)context)->uc_sigmask, sig);
		kill(getpid(), sig);
		errno = interrupted;
	} else if (host_action.sa_flags & SA_SIGINFO) {
		host_action.sa_sigaction(sig, info, context);
	} else {
		host_action.sa_handler(sig);
	}
}

static void guard_sigchld(void)
{
	sigaction(SIGCHLD, NULL, &host_action);
	if (host_action.sa_handler == SIG_IGN || (host_action.sa_handler == SIG_DFL && !host_blocks_sigchld()))
		return;
	struct sigaction guard = host_action;
	guard.sa_sigaction = on_sigchld;
	guard.sa_flags |= SA_SIGINFO | SA_ONSTACK | (host_blocks_sigchld() ? SA_RESTART : 0);
	sigaction(SIGCHLD, &guard, NULL);
}

/*
 * Go's threads take the signal mask of the thread that loads the library. If
 * one of them took nginx's SIGQUIT, the handler would set a flag and leave the
 * event loop asleep. Go's own constructor runs between these two, since it has
 * no priority and the linker is given it first.
 */
__attribute__((constructor(101))) static void before_go_starts(void)
{
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &host_mask);
	guard_sigchld();
}

__attribute__((constructor)) static void after_go_starts(void) { pthread_sigmask(SIG_SETMASK, &host_mask, NULL); }
