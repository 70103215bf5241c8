/* What hosts do around the library. */

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "actor.h"

/* The child takes the later commands, and the parent waits for its end. */
void run_fork(char **words)
{
	long child = words[0] ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
	if (child == 0)
		return;
	waitpid((pid_t)child, NULL, 0);
	_exit(0);
}

/* Makes this kernel one without MADV_WIPEONFORK, as gVisor is. */
void run_keep_on_fork(char **words)
{
	(void)words;
	if (madvise(process, sizeof *process, MADV_KEEPONFORK) != 0)
		abort();
	kernel_wipes_process = false;
}

/* Takes the user and the group of this number. A second number is a supplementary group. */
void run_become(char **words)
{
	uid_t id = (uid_t)strtol(words[0], NULL, 10);
	gid_t group = words[1] ? (gid_t)strtol(words[1], NULL, 10) : 0;
	if (setgroups(words[1] ? 1 : 0, &group) != 0 || setgid(id) != 0 || setuid(id) != 0)
		abort();
}

void run_close_descriptors(char **words)
{
	(void)words;
	for (int fd = 3; fd < 1024; fd++)
		close(fd);
}

/* Sets how many descriptors this process may have. */
void run_limit_descriptors(char **words)
{
	struct rlimit limit;
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = strtoul(words[0], NULL, 10);
	if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
		abort();
}

static volatile sig_atomic_t child_signals;
static void count_signal(int number) { (void)number, child_signals++; }

/* Also leaves things for the helper to inherit by mistake. */
void run_watch_children(char **words)
{
	sigset_t blocked;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGTERM);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	(void)signal(SIGCHLD, count_signal);
	(void)signal(SIGHUP, SIG_IGN);
	if (open(words[0], O_RDWR | O_CREAT, 0600) < 0)
		abort();
}

void run_children(char **words)
{
	(void)words;
	answer("signals=%d children=%d", (int)child_signals, waitpid(-1, NULL, WNOHANG | __WALL) >= 0);
}

void run_memory(char **words)
{
	(void)words;
	char pages[128] = "";
	(void)read_small_file("/proc/self/statm", pages, sizeof pages - 1);
	answer("%.*s", (int)strcspn(pages, "\n"), pages);
}

static void add_once(const struct metric *m, const char *value, double step)
{
	shmetrics_series series;
	shmetrics_bind(m->handle, (text[]){text_of(value)}, 1, &series);
	add(m, &series, step);
	shmetrics_release(&series);
}

static void *read_while_cancelled(void *argument)
{
	static const text label = {"a", 1};
	static shmetrics_value value = {.struct_size = sizeof value};
	const struct metric *m = argument;
	pthread_cancel(pthread_self());
	shmetrics_read(m->handle, &label, 1, &value);
	return NULL;
}

/* Reading a live gauge opens the file, and open is a point of cancellation. */
void run_cancel(char **words)
{
	pthread_t thread;
	pthread_create(&thread, NULL, read_while_cancelled, (void *)metric_named(words[0]));
	pthread_join(thread, NULL);
}

enum { THREADS = 4, FORKS = 10 };

struct work {
	const struct metric *metric;
	shmetrics_series shared;
	long rounds;
};

static void *work(void *argument)
{
	struct work *w = argument;
	for (long i = 0; i < w->rounds; i++) {
		add(w->metric, &w->shared, 1);
		if (i % 16 != 0)
			continue;
		add_once(w->metric, "own", 1);
		add_once(w->metric, "churn", 1);
		shmetrics_delete(w->metric->handle, (text[]){text_of("churn")}, 1);
	}
	return NULL;
}

/* Threads update through one handle and through their own, while children are forked among them. */
void run_threads(char **words)
{
	struct work w = {.metric = metric_named(words[0]), .rounds = strtol(words[1], NULL, 10)};
	shmetrics_bind(w.metric->handle, (text[]){text_of("shared")}, 1, &w.shared);
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, &w);
	for (int i = 0; words[2] && i < FORKS; i++) {
		pid_t child = fork();
		if (child == 0)
			_exit(add(w.metric, &w.shared, 1));
		waitpid(child, NULL, 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	shmetrics_release(&w.shared);
}

/* As the role "load" of tests/crash. It never returns. */
void run_load(char **words)
{
	enum { LEDGER_WORDS_PER_COUNT = 8 };
	uint64_t *ledger = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open(words[0], O_RDWR), 0);
	uint64_t *begun = ledger + strtol(words[1], NULL, 10) * 2 * LEDGER_WORDS_PER_COUNT;
	uint64_t *returned = begun + LEDGER_WORDS_PER_COUNT;
	const struct metric *churn = metric_named("churn_total");
	const struct metric *still = metric_named("still_total");
	shmetrics_series counters[3];
	shmetrics_series histogram;
	for (size_t i = 0; i < LENGTH(counters); i++)
		shmetrics_bind(metric_named("c_total")->handle, &(text){&"012"[i], 1}, 1, &counters[i]);
	shmetrics_bind(metric_named("classic")->handle, NULL, 0, &histogram);
	for (;;) {
		uint64_t random = checksum((text){(const char *)begun, sizeof *begun}) >> 16;
		store(begun, *begun + 1);
		shmetrics_counter_add(&counters[random % 3], 1);
		shmetrics_observe(&histogram, (double)(random % 20));
		store(returned, *returned + 1);
		char key[8];
		(void)snprintf(key, sizeof key, "%d", (int)(random / 60 % 200));
		uint64_t choice = random / 12000 % 5;
		if (choice < 2)
			add_once(churn, key, 0.1);
		else if (choice == 2)
			add_once(still, key, 0);
		else
			shmetrics_delete((choice == 3 ? churn : still)->handle, (text[]){text_of(key)}, 1);
	}
}

static void filter_calls(struct sock_filter *rules, unsigned short count)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){count, rules}) != 0)
		abort();
}

/* Makes this process's file systems ones without O_TMPFILE. */
void run_forbid_tmpfile(char **words)
{
	(void)words;
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_TMPFILE & ~O_DIRECTORY, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	filter_calls(rules, LENGTH(rules));
}

/* Fails anonymous mappings over the segment's, as a machine that does not overcommit can. With a word, it fails any. */
void run_refuse_zeros(char **words)
{
	const struct segment *s = &worker_of(registry)->seg;
	uintptr_t heap = (uintptr_t)&s->words[s->layout.heap.first] & -(uintptr_t)getpagesize();
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 5),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)heap, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, words[0] ? MAP_FIXED : MAP_ANONYMOUS, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOMEM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	filter_calls(rules, LENGTH(rules));
}
