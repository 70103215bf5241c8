/*
 * A segment's mapping, and how it ends.
 *
 * A thread may be between its check of a record and its write. So the part that handles
 * can point into is never unmapped. It becomes zeros, in which every record reads as deleted.
 * The rest is given back, since a host may have a limit on its address space.
 */

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm.h"

static error_code explain_failure(const struct segment *s, shmetrics_error *error)
{
	struct rlimit limit;
	if (errno != ENOMEM || getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
		return fail_errno(error, "mmap");
	return fail(error, "mmap: %" PRId64 " MiB do not fit under the limit of %llu MiB on address space (ulimit -v, LimitAS, limit-as)",
		s->ceiling >> 20, (unsigned long long)limit.rlim_cur >> 20);
}

error_code seg_map(struct segment *s, int fd, shmetrics_error *error)
{
	void *page = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return explain_failure(s, error);
	s->first_page = page;
	void *words = mmap(NULL, (size_t)s->ceiling, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (words == MAP_FAILED)
		return explain_failure(s, error);
	s->words = words;
	return ERR_NONE;
}

static bool map_private_zeros(void *at, size_t len, int protection)
{
	return mmap(at, len, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

/* An empty file counts against no limit on committed memory. It is the second choice, since reading it takes pages. */
static bool map_empty_file(void *at, size_t len)
{
	const unsigned close_on_exec = 1; /* MFD_CLOEXEC */
	int fd = (int)syscall(SYS_memfd_create, "shmetrics-closed", close_on_exec);
	if (fd < 0)
		return false;
	bool mapped = ftruncate(fd, (off_t)len) == 0 && mmap(at, len, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
	close(fd);
	return mapped;
}

static bool cut_off_handles(struct segment *s, int protection)
{
	if (!s->words)
		return true;
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	size_t from = s->lent_end == 0 ? 0 : (size_t)s->layout.heap.first * WORD_SIZE / page * page;
	size_t to = ((size_t)s->lent_end * WORD_SIZE + page - 1) / page * page;
	char *bytes = (char *)s->words;
	s->words = NULL;
	s->lent_end = 0;
	if (from > 0)
		munmap(bytes, from);
	if (to < (size_t)s->ceiling)
		munmap(bytes + to, (size_t)s->ceiling - to);
	if (from == to || map_private_zeros(bytes + from, to - from, protection) || map_empty_file(bytes + from, to - from))
		return true;
	/* Handles can still write, so the locks stay until the process ends. */
	s->lock_page = NULL;
	s->kept_descriptor = NULL;
	return false;
}

bool seg_freeze(struct segment *s)
{
	bool cut_off = cut_off_handles(s, PROT_READ | PROT_WRITE);
	void *words = mremap(s->first_page, PAGE_BYTES, (size_t)s->ceiling, MREMAP_MAYMOVE);
	if (words != MAP_FAILED) {
		s->words = words;
		s->first_page = NULL;
	}
	return cut_off;
}

static bool close_with(struct segment *s, int protection)
{
	/* The memory goes first, so that no write follows the loss of the locks. */
	bool cut_off = cut_off_handles(s, protection);
	if (s->first_page)
		munmap(s->first_page, PAGE_BYTES);
	seg_end_locks(s);
	*s = (struct segment){0};
	return cut_off;
}

bool seg_close(struct segment *s) { return close_with(s, PROT_READ | PROT_WRITE); }

/*
 * No thread of a child is between a check and a write, so its zeros need not be writable. Writable
 * ones count against its data limit, and against the machine's if that does not overcommit.
 */
bool seg_close_inherited(struct segment *s)
{
	seg_leave_locks_to_parent(s);
	return close_with(s, PROT_READ);
}
