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
bool kernel_wipes_process;

/* With the lock held across fork, no other thread is halfway through a change that the child would inherit. */
static void before_fork(void) { pthread_mutex_lock(&process->lock); }
static void in_parent(void) { pthread_mutex_unlock(&process->lock); }

/* The kernel has done this already, unless it is gVisor or older than 4.14. */
static void in_child(void) { memset(process, 0, sizeof *process); }

__attribute__((constructor(101))) static void watch_forks(void)
{
	KEEP_ERRNO;
	void *page = mmap(NULL, sizeof *process, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page != MAP_FAILED) {
		/* This also covers a raw fork system call, which runs no handlers. */
		kernel_wipes_process = madvise(page, sizeof *process, MADV_WIPEONFORK) == 0;
		process = page;
	}
	(void)pthread_atfork(before_fork, in_parent, in_child);
}

/* Old glibc's getpid would give the parent's after a raw fork. */
static int own_pid(void) { return (int)syscall(SYS_getpid); }

bool process_is_unwiped_child(void) { return !kernel_wipes_process && process->pid != own_pid(); }

bool process_begin(void)
{
	int pid = own_pid();
	if (process->pid == pid)
		return false;
	process->pid = pid;
	process->has_timer = false;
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
