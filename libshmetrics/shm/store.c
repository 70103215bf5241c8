/*
 * A segment's file and its locks.
 *
 * Unlike Go, the library works through no lasting descriptor, since a host may
 * close all of them. Whatever needs one opens the path again.
 */

#include <errno.h>
#include <fcntl.h>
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
	const long tmpfs = 0x01021994; /* TMPFS_MAGIC */
	struct statfs info = {0};
	bool has_size = fstatfs(fd, &info) == 0 && info.f_blocks != 0;
	bool suits_holes = (long)info.f_type == tmpfs && info.f_bsize == PAGE_BYTES;
	if (!has_size)
		return (struct volume){MAX_SIZE, MAX_SIZE, suits_holes};
	return (struct volume){(int64_t)info.f_blocks * (int64_t)info.f_frsize, (int64_t)info.f_bavail * (int64_t)info.f_frsize, suits_holes};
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

/* Has the kernel add zero to the word atomically, and wake nobody. */
bool make_writable(uint64_t *word)
{
	const int wake_and_operate = 133; /* FUTEX_WAKE_OP_PRIVATE */
	const int add_zero = 1 << 28; /* FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0) */
	return syscall(SYS_futex, word, wake_and_operate, 0, NULL, word, add_zero) >= 0;
}

bool seg_truncated(const struct segment *s)
{
	struct stat now;
	if (stat_path(s->path, &now, AT_SYMLINK_NOFOLLOW) == 0 && same_file(&now, &s->info))
		return now.st_size < s->ceiling;
	/* The file has lost its name, so only the mapping can tell. */
	if (would_fault(&s->words[H_MAGIC]) || load(&s->words[H_MAGIC]) == 0) /* a sweeper has emptied it */
		return true;
	return would_fault(&s->words[seg_paged_end(s) - 1]);
}
