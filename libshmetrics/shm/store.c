/*
 * A segment's file, its locks and its mappings.
 *
 * Unlike Go, the library keeps no descriptor. A host may close all of them, and a
 * child that inherited one would keep its dead parent's locks. Whatever needs a
 * descriptor opens the path again.
 */

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm.h"

#ifndef F_OFD_GETLK
#define F_OFD_GETLK 36
#define F_OFD_SETLK 37
#endif

int seg_reopen(const struct segment *s)
{
	int fd = open_existing(s->path);
	struct stat now;
	if (fd < 0 || (stat_descriptor(fd, &now) == 0 && same_file(&now, &s->info)))
		return fd;
	close(fd);
	errno = ESTALE;
	return -1;
}

int try_lock(int fd, int64_t lock)
{
	struct flock request = {.l_type = F_WRLCK, .l_start = lock, .l_len = 1};
	if (fcntl(fd, F_OFD_SETLK, &request) == 0)
		return 1;
	return errno == EAGAIN ? 0 : -1;
}

/* Closing alone would not end the locks while a child, between its vfork and its exec, has a copy of the descriptor. */
void unlock_and_close(int fd)
{
	(void)fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
	close(fd);
}

bool locked(int fd, int64_t lock)
{
	struct flock request = {.l_type = F_RDLCK, .l_start = lock, .l_len = 1};
	return fd < 0 || fcntl(fd, F_OFD_GETLK, &request) != 0 || request.l_type != F_UNLCK;
}

/*
 * Makes holder's locks outlast the descriptor. A mapping keeps its open file
 * description, and so the locks, and no child inherits this one.
 */
error_code seg_keep_locks(struct segment *s, int holder, shmetrics_error *error)
{
	void *page = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_SHARED, holder, 0);
	if (page == MAP_FAILED)
		return fail_errno(error, "mmap");
	s->lock_page = page;
	if (madvise(page, PAGE_BYTES, MADV_DONTFORK) != 0)
		return fail_errno(error, "madvise");
	return ERR_NONE;
}

/* Gives the bytes from one place to another pages. On a full tmpfs, a later touch of a hole is SIGBUS. */
int reserve(int fd, int64_t from, int64_t to)
{
	while (fallocate(fd, 0, from, to - from) != 0) {
		if (errno != EINTR)
			return errno;
	}
	return 0;
}

/* A file system that states no size has plenty. */
struct volume volume_of(int fd)
{
	struct statfs info;
	if (fstatfs(fd, &info) != 0 || info.f_blocks == 0)
		return (struct volume){MAX_SIZE, MAX_SIZE};
	return (struct volume){(int64_t)info.f_blocks * (int64_t)info.f_frsize, (int64_t)info.f_bavail * (int64_t)info.f_frsize};
}

/* Reports whether the file has been removed, resized or overwritten since it was opened. */
bool seg_replaced(const struct segment *s)
{
	struct stat now;
	if (stat_path(s->path, &now, AT_SYMLINK_NOFOLLOW) != 0)
		return errno == ENOENT; /* a process that has dropped its privileges may be unable to look */
	if (!same_file(&now, &s->info) || now.st_size != s->info.st_size)
		return true;
	return load(&s->words[H_HASH_KEY]) != s->hash_key.k0 || load(&s->words[H_HASH_KEY + 1]) != s->hash_key.k1;
}

/* Has the kernel read a word, by a wait of no time. It gives EFAULT where a load would be SIGBUS. */
static bool would_fault(const uint64_t *word)
{
	const int wait = 128; /* FUTEX_WAIT_PRIVATE */
	return syscall(SYS_futex, word, wait, 1, &(struct timespec){0}) != 0 && errno == EFAULT;
}

bool seg_truncated(const struct segment *s)
{
	struct stat now;
	if (stat_path(s->path, &now, AT_SYMLINK_NOFOLLOW) == 0 && same_file(&now, &s->info))
		return now.st_size < s->ceiling;
	/* The file has lost its name, so only the mapping can tell. */
	return would_fault(&s->words[H_PAGED]) || would_fault(&s->words[seg_paged_end(s) - 1]);
}

static bool map_private_zeros(const struct segment *s, int protection)
{
	return mmap(s->words, (size_t)s->ceiling, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

/* An empty file counts against no limit on committed memory. It is the second choice, since reading it takes pages. */
static bool map_empty_file(const struct segment *s)
{
	const unsigned close_on_exec = 1; /* MFD_CLOEXEC */
	int fd = (int)syscall(SYS_memfd_create, "shmetrics-closed", close_on_exec);
	if (fd < 0)
		return false;
	bool mapped = ftruncate(fd, s->ceiling) == 0 && mmap(s->words, (size_t)s->ceiling, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
	close(fd);
	return mapped;
}

/*
 * The mapping becomes zeros, in which every record reads as deleted. It is
 * never unmapped: a thread may be between its check of a record and its write.
 */
static bool replace_with_zeros(struct segment *s, int protection)
{
	bool cut_off = s->words == s->final_words || map_private_zeros(s, protection) || map_empty_file(s);
	if (!cut_off)
		s->lock_page = NULL; /* handles can still write, so the locks stay until the process ends */
	s->words = s->final_words;
	return cut_off;
}

bool seg_freeze(struct segment *s) { return replace_with_zeros(s, PROT_READ | PROT_WRITE); }

bool seg_close(struct segment *s)
{
	/* The memory goes first, so that no write follows the loss of the locks. */
	bool cut_off = seg_freeze(s);
	if (s->final_words)
		munmap(s->final_words, (size_t)s->ceiling);
	if (s->lock_page)
		munmap(s->lock_page, PAGE_BYTES);
	*s = (struct segment){0};
	return cut_off;
}

/*
 * No thread of a child is between a check and a write, so its zeros need not be writable. Writable
 * ones count against its data limit, and against the machine's if that does not overcommit.
 */
bool seg_close_inherited(struct segment *s)
{
	s->lock_page = NULL; /* it was not inherited, and something else may be there by now */
	bool cut_off = replace_with_zeros(s, PROT_READ);
	seg_close(s);
	return cut_off;
}

void seg_close_unused(struct segment *s)
{
	if (s->words != s->final_words)
		munmap(s->words, (size_t)s->ceiling);
	s->words = s->final_words;
	seg_close(s);
}
