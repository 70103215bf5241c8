/* How a forked child finds out that it is one. */

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base.h"

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

static struct process unwiped; /* in case no page can be mapped */
struct process *process = &unwiped;

/* With the lock held across fork, no other thread is halfway through a change that the child would inherit. */
static void before_fork(void) { pthread_mutex_lock(&process->lock); }
static void in_parent(void) { pthread_mutex_unlock(&process->lock); }

/* The kernel has done this already, unless it is older than 4.14. */
static void in_child(void) { memset(process, 0, sizeof *process); }

__attribute__((constructor(101))) static void watch_forks(void)
{
	KEEP_ERRNO;
	void *page = mmap(NULL, sizeof *process, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page != MAP_FAILED) {
		/* This also covers a raw fork system call, which runs no handlers. */
		(void)madvise(page, sizeof *process, MADV_WIPEONFORK);
		process = page;
	}
	(void)pthread_atfork(before_fork, in_parent, in_child);
}

bool process_begin(void)
{
	/* The comparison catches a raw fork on an old kernel. Old glibc's getpid would give the parent's. */
	int pid = (int)syscall(SYS_getpid);
	if (process->pid == pid)
		return false;
	process->pid = pid;
	const unsigned never_block = 1; /* GRND_NONBLOCK */
	if (syscall(SYS_getrandom, &process->seed, sizeof process->seed, never_block) != sizeof process->seed)
		(void)read_small_file("/dev/urandom", &process->seed, sizeof process->seed);
	/* Even with neither source, two processes differ. */
	process->seed.k0 ^= (uint64_t)unix_micros();
	process->seed.k1 ^= (uint64_t)pid;
	return true;
}

uint64_t random_word(void)
{
	process->draws++;
	return hash_sum(process->seed, (text){(const char *)&process->draws, sizeof process->draws});
}
