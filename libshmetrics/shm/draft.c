#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "shm.h"

#ifndef O_TMPFILE
#define O_TMPFILE (020000000 | O_DIRECTORY)
#endif

/* Removes the drafts that nobody has locked, since their creators are dead. */
static void remove_abandoned_drafts(const char *folder, const char *prefix)
{
	DIR *entries = opendir(folder);
	if (!entries)
		return;
	for (const struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
		if (!has_prefix(text_of(entry->d_name), text_of(prefix)))
			continue;
		int fd = openat(dirfd(entries), entry->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		if (fd < 0)
			continue;
		if (flock(fd, LOCK_EX | LOCK_NB) == 0)
			(void)unlinkat(dirfd(entries), entry->d_name, 0);
		close(fd);
	}
	closedir(entries);
}

static int open_named(const char *folder, const char *name, struct draft *d)
{
	char prefix[512];
	(void)snprintf(prefix, sizeof prefix, ".%s.draft-", name);
	remove_abandoned_drafts(folder, prefix);
	if (snprintf(d->temporary_name, PATH_BYTES, "%s/%s%" PRIu32, folder, prefix, (uint32_t)random_word()) >= PATH_BYTES) {
		errno = ENAMETOOLONG;
		return -1;
	}
	int fd = open(d->temporary_name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	/* A death from here on leaves the file to the next creator. If that one removes it before we have the lock, linking says so. */
	if (fd >= 0)
		(void)flock(fd, LOCK_EX | LOCK_NB);
	return fd;
}

/*
 * The file has no name where the system allows that, so a killed creator leaves
 * nothing. Under gVisor and on some file systems it needs a temporary name.
 */
error_code new_draft(const char *path, struct draft *d, shmetrics_error *error)
{
	char folder[PATH_BYTES];
	folder_of(path, folder);
	d->temporary_name[0] = 0;
	d->fd = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
	if (d->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR || errno == EINVAL))
		d->fd = open_named(folder, base_name(path), d);
	return d->fd < 0 ? fail_errno(error, "create a file in the folder %s", folder) : ERR_NONE;
}

error_code draft_link_to(const struct draft *d, const char *path, bool *linked, shmetrics_error *error)
{
	char descriptor[32];
	(void)snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", d->fd);
	bool named = d->temporary_name[0] != 0;
	*linked = linkat(AT_FDCWD, named ? d->temporary_name : descriptor, AT_FDCWD, path, named ? 0 : AT_SYMLINK_FOLLOW) == 0;
	if (*linked || errno == EEXIST)
		return ERR_NONE;
	return named && errno == ENOENT ? ERR_PATH_CHANGED : fail_errno(error, "linkat");
}

/* A name that draft_link_to gave the file stays. */
void draft_discard(struct draft *d)
{
	if (d->temporary_name[0] != 0)
		(void)unlink(d->temporary_name);
	close(d->fd);
}
