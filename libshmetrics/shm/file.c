/* Attaching to a file as a worker. */

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "shm.h"

/* O_NONBLOCK, or a FIFO at the path would hang the caller. */
int open_existing(const char *path) { return open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC); }

/* fd must never hold a lock: children inherit these mappings, which would keep it. */
static error_code map_file(struct segment *s, int fd, const struct options *o, shmetrics_error *error)
{
	if (stat_descriptor(fd, &s->info) != 0)
		return fail_errno(error, "stat");
	if (!S_ISREG(s->info.st_mode))
		return fail(error, "not a shmetrics segment: it is not a regular file");
	struct header h;
	if (require_known_owner(s->path, &s->info, o, error) || read_header(fd, &h, error))
		return ERR_OTHER;
	s->ceiling = (int64_t)h.words[H_SIZE];
	s->layout = layout_of(s->ceiling);
	s->hash_key = (struct hash_key){h.words[H_HASH_KEY], h.words[H_HASH_KEY + 1]};
	if (s->info.st_size < s->ceiling)
		return fail(error, "segment is damaged: the file was truncated from %" PRId64 " bytes to %" PRId64, s->ceiling, (int64_t)s->info.st_size);
	if (seg_map(s, fd, error))
		return ERR_OTHER;
	int64_t paged = header_paged_bytes(&h);
	errno = seg_require_pages(s, fd, paged);
	return errno == 0 ? ERR_NONE : fail_errno(error, "reserve %" PRId64 " bytes", paged);
}

static error_code open_file(struct segment *s, const struct options *o, shmetrics_error *error)
{
	int fd = open_existing(s->path);
	if (fd < 0 && errno == ENOENT)
		return ERR_NOT_EXIST;
	if (fd < 0 && errno == ELOOP)
		return fail(error, "not a shmetrics segment: it is a symlink, and those are not followed");
	if (fd < 0 && errno == EACCES)
		return fail(error, "permission denied for user %u", (unsigned)geteuid());
	if (fd < 0)
		return fail(error, "%s", strerror(errno));
	error_code err = map_file(s, fd, o, error);
	close(fd);
	return err;
}

static bool is_no_operator(int slot, uint32_t flags, const void *unused) { return (void)slot, (void)unused, (flags & FLAG_OPERATOR) == 0; }

bool seg_in_use(const struct segment *s) { return seg_any_worker(s, is_no_operator, NULL); }

/* Containers can each have a boot id of their own. A live worker proves that there has been no reboot since the last check. */
static bool from_earlier_boot(const struct segment *s)
{
	return load(&s->words[H_BOOT]) != boot_id() && !seg_in_use(s);
}

/* Renames a file that nobody could check: its pages reached the disk in no particular order. It keeps those of earlier boots. */
static error_code set_aside(const struct segment *s, struct after_reboot reboot, const char *cause, shmetrics_error *error)
{
	char aside[PATH_BYTES + sizeof ".unchecked.4294967295"];
	(void)snprintf(aside, sizeof aside, "%s.unchecked", s->path);
	struct stat info;
	for (unsigned number = 2; stat_path(aside, &info, AT_SYMLINK_NOFOLLOW) == 0; number++)
		(void)snprintf(aside, sizeof aside, "%s.unchecked.%u", s->path, number);
	if (rename(s->path, aside) != 0)
		return fail(error, "it is from before a reboot, and can neither be set aside (%s) nor checked: %s", strerror(errno), cause);
	reboot.report_unchecked(reboot.context, aside, cause);
	return ERR_PATH_CHANGED;
}

static error_code adopt_after_reboot(const struct segment *s, struct after_reboot reboot, shmetrics_error *error)
{
	shmetrics_error cause;
	if (reboot.check(reboot.context, &cause))
		return seg_replaced(s) ? ERR_PATH_CHANGED : ERR_NONE;
	int fd = seg_reopen(s);
	if (fd < 0)
		return ERR_PATH_CHANGED;
	error_code err = ERR_PATH_CHANGED;
	/* The lock keeps a slow opener from setting aside the file's successor. */
	if (try_lock(fd, LOCK_SET_ASIDE) != 1)
		sleep_millis(10);
	else if (!seg_replaced(s) && from_earlier_boot(s))
		err = set_aside(s, reboot, cause.text, error);
	unlock_and_close(fd);
	return err;
}

/* Makes sure that no rebuild replaces the file from here on; see shm/rebuild_linux.go. */
static error_code cancel_rebuild(const struct segment *s, int fd)
{
	char staging[PATH_BYTES + sizeof "..rebuilt"];
	const char *name = base_name(s->path);
	(void)snprintf(staging, sizeof staging, "%.*s.%s.rebuilt", (int)(name - s->path), s->path, name);
	struct stat info;
	if (stat_path(staging, &info, AT_SYMLINK_NOFOLLOW) == 0) {
		FAILPOINT("join/before-cancel");
		if (unlink(staging) != 0 && errno != ENOENT && locked(fd, LOCK_REBUILD)) {
			sleep_millis(10); /* we may not remove it, so the rebuild must end first */
			return ERR_PATH_CHANGED;
		}
	}
	return seg_replaced(s) ? ERR_PATH_CHANGED : ERR_NONE;
}

static error_code join(struct segment *s, shmetrics_error *error)
{
	int holder = seg_reopen(s);
	if (holder < 0)
		return errno == ENOENT || errno == ESTALE ? ERR_PATH_CHANGED : fail(error, "%s", strerror(errno));
	error_code err = seg_keep_locks(s, holder, error);
	if (!err)
		err = seg_join(s, holder, error);
	if (!err)
		err = cancel_rebuild(s, holder);
	close(holder);
	return err;
}

static error_code attach_file(struct segment *s, const struct options *o, shmetrics_error *error)
{
	error_code err = open_file(s, o, error);
	if (err != ERR_NOT_EXIST)
		return err;
	err = create_file(s->path, o, &s->created, error);
	if (!err)
		err = open_file(s, o, error);
	return err == ERR_NOT_EXIST ? ERR_PATH_CHANGED : err;
}

error_code seg_open(struct segment *s, const char *path, const struct options *o, struct after_reboot reboot, shmetrics_error *error)
{
	error_code err = ERR_PATH_CHANGED;
	for (int i = 0; i < 100 && err == ERR_PATH_CHANGED; i++) {
		*s = (struct segment){.path = path};
		err = attach_file(s, o, error);
		if (!err && from_earlier_boot(s))
			err = adopt_after_reboot(s, reboot, error);
		if (!err)
			err = join(s, error);
		if (err)
			seg_close(s);
	}
	if (err == ERR_PATH_CHANGED)
		fail(error, "%s", error_text(err));
	if (err) {
		wrap(error, "open segment %s", path);
		return err == ERR_FULL ? err : ERR_OTHER;
	}
	seg_raise_size(s, o->size);
	return ERR_NONE;
}
