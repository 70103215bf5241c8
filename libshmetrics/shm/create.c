#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "shm.h"

/*
 * Lets first openers create one at a time, since a small tmpfs has no room for a copy
 * each. Nothing else rests on it, so the wait is short: the holder may be stopped.
 */
static int lock_folder(const char *path)
{
	char folder[PATH_BYTES];
	folder_of(path, folder);
	int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	for (int i = 0; fd >= 0 && i < 500; i++) {
		if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
			break;
		sleep_millis(2);
	}
	return fd;
}

/* Makes an empty file an empty segment. */
static error_code format(int fd, const struct options *o, shmetrics_error *error)
{
	struct header h;
	struct volume v = volume_of(fd);
	if (plan_file(o, v, &h, error))
		return ERR_OTHER;
	if (ftruncate(fd, (off_t)h.words[H_SIZE]) != 0)
		return fail_errno(error, "truncate");
	int cause = give_first_pages(fd, &h, v);
	if (cause != 0) {
		errno = cause;
		fail_errno(error, "reserve up to %" PRId64 " bytes", header_paged_bytes(&h));
		return cause == ENOSPC || cause == EDQUOT ? ERR_FULL : ERR_OTHER;
	}
	/* Without the sync, a power cut could leave a name for a file with no header. */
	if (pwrite(fd, &h, sizeof h, 0) != sizeof h || fsync(fd) != 0)
		return fail_errno(error, "write the header");
	return ERR_NONE;
}

static error_code create_if_missing(const char *path, const struct options *o, bool *created, shmetrics_error *error)
{
	struct stat info;
	if (stat_path(path, &info, AT_SYMLINK_NOFOLLOW) == 0)
		return ERR_NONE;
	struct draft d;
	if (new_draft(path, &d, error))
		return ERR_OTHER;
	error_code err = set_ownership(d.fd, o, error);
	if (!err)
		err = format(d.fd, o, error);
	if (!err)
		err = draft_link_to(&d, path, created, error);
	draft_discard(&d);
	return err;
}

/* Makes sure that path exists. The file gets its name only when it is complete, so nobody sees half of one. */
error_code create_file(const char *path, const struct options *o, bool *created, shmetrics_error *error)
{
	int folder = lock_folder(path);
	error_code err = create_if_missing(path, o, created, error);
	if (folder >= 0)
		close(folder);
	return err;
}
