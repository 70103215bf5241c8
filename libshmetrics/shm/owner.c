/* Who a segment's file belongs to. */

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "shm.h"

static bool parse_id(const char *digits, uint32_t *id)
{
	uint64_t value = 0;
	for (; *digits >= '0' && *digits <= '9' && value < UINT32_MAX; digits++)
		value = value * 10 + (uint64_t)(*digits - '0');
	*id = (uint32_t)value;
	return *digits == 0 && value < UINT32_MAX;
}

/* A group's entry holds the names of all its members. Pages that it does not need are never touched. */
enum { ENTRY_BYTES = 1 << 20 };

static bool find_user(const char *name, uid_t *id)
{
	if (parse_id(name, id))
		return true;
	struct passwd entry;
	struct passwd *found = NULL;
	char *strings = malloc(ENTRY_BYTES);
	if (strings && getpwnam_r(name, &entry, strings, ENTRY_BYTES, &found) == 0 && found)
		*id = entry.pw_uid;
	free(strings);
	return found != NULL;
}

static bool find_group(const char *name, gid_t *id)
{
	if (parse_id(name, id))
		return true;
	struct group entry;
	struct group *found = NULL;
	char *strings = malloc(ENTRY_BYTES);
	if (strings && getgrnam_r(name, &entry, strings, ENTRY_BYTES, &found) == 0 && found)
		*id = entry.gr_gid;
	free(strings);
	return found != NULL;
}

error_code set_ownership(int fd, const struct options *o, shmetrics_error *error)
{
	uid_t user = (uid_t)-1;
	gid_t group = (gid_t)-1;
	if (o->group && !find_group(o->group, &group))
		return fail(error, "unknown group %s", quote(text_of(o->group)).text);
	if (o->owner && !find_user(o->owner, &user))
		return fail(error, "unknown user %s", quote(text_of(o->owner)).text);
	if (o->group && fchown(fd, (uid_t)-1, group) != 0)
		return fail_errno(error, "give the file to group %s", o->group);
	mode_t mode = o->mode & 0777;
	if (mode == 0)
		mode = o->group ? 0640 : 0600;
	if (fchmod(fd, mode) != 0)
		return fail_errno(error, "chmod");
	if (o->owner && fchown(fd, user, (gid_t)-1) != 0)
		return fail_errno(error, "give the file to user %s", o->owner);
	return ERR_NONE;
}

static bool in_group(gid_t id)
{
	int count = getgroups(0, NULL);
	gid_t *groups = calloc((size_t)MAX(count, 1), sizeof *groups);
	count = groups ? getgroups(count, groups) : 0;
	bool found = id == getegid();
	for (int i = 0; i < count; i++)
		found |= groups[i] == id;
	free(groups);
	return found;
}

static bool is_named_owner(uid_t id, const struct options *o)
{
	uid_t named;
	return o->owner && find_user(o->owner, &named) && named == id;
}

static error_code refuse_owner(uid_t id, shmetrics_error *error)
{
	struct passwd entry;
	struct passwd *found = NULL;
	char strings[4096];
	(void)getpwuid_r(id, &entry, strings, sizeof strings, &found);
	return fail(error, "it belongs to user %u%s%s%s, in a folder where anybody may create files: remove it, or share it through a group",
		id, found ? " (" : "", found ? entry.pw_name : "", found ? ")" : "");
}

error_code require_known_owner(const char *path, const struct stat *file, const struct options *o, shmetrics_error *error)
{
	char folder_path[PATH_BYTES];
	folder_of(path, folder_path);
	struct stat folder;
	if (stat_path(folder_path, &folder, 0) != 0 || (folder.st_mode & S_IWOTH) == 0 || (o->mode & S_IWOTH) != 0)
		return ERR_NONE;
	bool of_known_user = file->st_uid == 0 || file->st_uid == geteuid() || file->st_uid == folder.st_uid;
	/* Root is in no group of its workers', and needs no permission to open their file. */
	bool of_roots_workers = geteuid() == 0 && (file->st_mode & S_IWOTH) == 0;
	if (of_known_user || of_roots_workers || in_group(file->st_gid) || is_named_owner(file->st_uid, o))
		return ERR_NONE;
	return refuse_owner(file->st_uid, error);
}
