/*
 * What keeps a worker's locks, and so keeps it alive for others.
 *
 * A mapping keeps its open file description, and so the locks. No host closes a mapping,
 * and no child inherits this one. But on a stacked file system such as overlayfs a
 * mapping refers to the file below. There the descriptor must stay open too.
 */

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "shm.h"

struct kept_descriptor {
	struct kept_descriptor *next;
	int fd;
	off_t mark; /* a random position in the file, which tells the descriptor from a later one with its number */
};

static struct kept_descriptor *kept_descriptors;

static bool is_open(const struct kept_descriptor *k) { return lseek(k->fd, 0, SEEK_CUR) == k->mark; }

/* Or a child would keep its dead parent alive. */
static void close_in_child(void)
{
	KEEP_ERRNO;
	for (struct kept_descriptor *k = kept_descriptors; k; k = k->next) {
		if (is_open(k))
			close(k->fd);
		k->fd = -1;
	}
}

__attribute__((constructor)) static void watch_forks(void) { (void)pthread_atfork(NULL, NULL, close_in_child); }

/* Says no when in doubt, which only costs a descriptor. */
static bool mapping_keeps_locks(int fd)
{
	const uint32_t tmpfs = 0x01021994;
	const uint32_t ext4 = 0xEF53;
	const uint32_t xfs = 0x58465342;
	const uint32_t btrfs = 0x9123683E;
	struct statfs info;
	if (fstatfs(fd, &info) != 0)
		return false;
	uint32_t type = (uint32_t)info.f_type;
	return type == tmpfs || type == ext4 || type == xfs || type == btrfs;
}

static error_code keep_descriptor(struct segment *s, int holder, shmetrics_error *error)
{
	enum { GIB = 1 << 30 };
	struct kept_descriptor *k = malloc(sizeof *k);
	if (!k)
		return fail(error, "%s", error_text(ERR_NO_MEMORY));
	/* Not a standard descriptor's number, to which a daemon would write. */
	*k = (struct kept_descriptor){kept_descriptors, fcntl(holder, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), GIB + (off_t)(random_word() % GIB)};
	if (k->fd < 0 || lseek(k->fd, k->mark, SEEK_SET) != k->mark) {
		fail_errno(error, "keep the file open");
		close(k->fd);
		free(k);
		return ERR_OTHER;
	}
	kept_descriptors = k;
	s->kept_descriptor = k;
	return ERR_NONE;
}

error_code seg_keep_locks(struct segment *s, int holder, shmetrics_error *error)
{
	if (!mapping_keeps_locks(holder))
		return keep_descriptor(s, holder, error);
	void *page = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_SHARED, holder, 0);
	if (page == MAP_FAILED)
		return fail_errno(error, "mmap");
	s->lock_page = page;
	if (madvise(page, PAGE_BYTES, MADV_DONTFORK) != 0)
		return fail_errno(error, "madvise");
	return ERR_NONE;
}

bool seg_lost_locks(const struct segment *s) { return s->kept_descriptor && !is_open(s->kept_descriptor); }

static void forget_descriptor(struct segment *s)
{
	struct kept_descriptor **link = &kept_descriptors;
	while (*link != s->kept_descriptor)
		link = &(*link)->next;
	*link = s->kept_descriptor->next;
	free(s->kept_descriptor);
	s->kept_descriptor = NULL;
}

void seg_end_locks(struct segment *s)
{
	if (s->lock_page)
		munmap(s->lock_page, PAGE_BYTES);
	s->lock_page = NULL;
	if (!s->kept_descriptor)
		return;
	if (is_open(s->kept_descriptor))
		unlock_and_close(s->kept_descriptor->fd);
	forget_descriptor(s);
}

void seg_leave_locks_to_parent(struct segment *s)
{
	s->lock_page = NULL; /* it was not inherited, and something else may be there by now */
	if (!s->kept_descriptor)
		return;
	if (is_open(s->kept_descriptor)) /* a raw fork system call runs no handlers */
		close(s->kept_descriptor->fd);
	forget_descriptor(s);
}
