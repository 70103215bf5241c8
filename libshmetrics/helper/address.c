/*
 * Where the helper listens. It takes the first of these that it can make:
 *
 *   PATH.sock
 *   PATH.OWNER.sock                             if another user has left the first, as in /dev/shm
 *   /dev/shm/shmetrics-DEVICE-INODE-USER.sock   if it may not write the segment's folder
 */

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "helper.h"

static void name_socket(const char *segment_path, const struct stat *segment, enum socket_name name, char path[SOCKET_PATH_BYTES])
{
	if (name == USUAL_SOCKET)
		(void)snprintf(path, SOCKET_PATH_BYTES, "%s.sock", segment_path);
	else if (name == OWNERS_SOCKET)
		(void)snprintf(path, SOCKET_PATH_BYTES, "%s.%u.sock", segment_path, segment->st_uid);
	else
		(void)snprintf(path, SOCKET_PATH_BYTES, "/dev/shm/shmetrics-%" PRIu64 "-%" PRIu64 "-%u.sock", (uint64_t)segment->st_dev, (uint64_t)segment->st_ino, geteuid());
}

/*
 * Anybody may be able to listen at the path, so only those who could change the counts may give the page.
 * A socket's file belongs to the user who listens, who can give it only to a group of their own.
 * SO_PEERCRED would not tell of supplementary groups, and older gVisor answers it with the asker's ids.
 */
static bool is_of_a_writer(const struct stat *socket, const struct stat *segment)
{
	if (socket->st_uid == 0 || socket->st_uid == geteuid() || socket->st_uid == segment->st_uid)
		return true;
	return (segment->st_mode & (socket->st_gid == segment->st_gid ? S_IWGRP : S_IWOTH)) != 0;
}

/* Goes by way of a descriptor, so that the path may have any length, and nobody can swap the socket after the check. */
int connect_to(const struct helper_socket *found)
{
	int file = open(found->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (file < 0)
		return -1;
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	(void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
	struct stat now;
	int fd = -1;
	errno = ENOENT;
	if (stat_descriptor(file, &now) == 0 && same_file(&now, &found->info) && now.st_uid == found->info.st_uid)
		fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof address) != 0) {
		close(fd);
		fd = -1;
	}
	close(file);
	return fd;
}

static bool is_listening(const struct helper_socket *found)
{
	int fd = connect_to(found);
	if (fd < 0)
		return errno == EAGAIN; /* its queue is full */
	close(fd);
	return true;
}

static bool is_newer(const struct stat *a, const struct stat *b)
{
	return a->st_mtim.tv_sec != b->st_mtim.tv_sec ? a->st_mtim.tv_sec > b->st_mtim.tv_sec : a->st_mtim.tv_nsec > b->st_mtim.tv_nsec;
}

/* Of several that listen, the newest has taken over from the others. */
void find_socket(const struct segment *s, struct helper_socket *found)
{
	struct stat segment;
	if (stat_path(s->path, &segment, AT_SYMLINK_NOFOLLOW) != 0 || !same_file(&segment, &s->info))
		segment = s->info;
	*found = (struct helper_socket){0};
	for (enum socket_name name = USUAL_SOCKET; name < SOCKET_NAMES; name++) {
		struct helper_socket next = {.name = name};
		name_socket(s->path, &segment, name, next.path);
		bool exists = stat_path(next.path, &next.info, AT_SYMLINK_NOFOLLOW) == 0;
		if (exists && !is_of_a_writer(&next.info, &segment))
			continue;
		next.listens = exists && is_listening(&next);
		if (found->path[0] == 0 || (next.listens && (!found->listens || is_newer(&next.info, &found->info))))
			*found = next;
	}
}

/* Replaces a socket's path with one by way of a descriptor of its folder. */
static error_code shorten(struct addresses *a, char path[SOCKET_PATH_BYTES], shmetrics_error *error)
{
	char folder[PATH_BYTES];
	folder_of(path, folder);
	/* The host may have closed the descriptor, and used its number again. */
	struct stat held;
	struct stat wanted;
	if (!a->has_folder || stat_descriptor(a->folder_fd, &held) != 0 || stat_path(folder, &wanted, 0) != 0 || !same_file(&held, &wanted))
		a->folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	a->has_folder = a->folder_fd >= 0;
	if (!a->has_folder)
		return fail_errno(error, "open %s", folder);
	char short_path[ADDRESS_BYTES];
	if (snprintf(short_path, sizeof short_path, "/proc/self/fd/%d/%s", a->folder_fd, base_name(path)) >= ADDRESS_BYTES)
		return fail(error, "the segment's file name is too long for a socket's: keep it to 70 bytes");
	memcpy(path, short_path, sizeof short_path);
	return ERR_NONE;
}

error_code socket_address(struct addresses *a, const struct helper_socket *found, const char **address, shmetrics_error *error)
{
	if (found->path[0] == 0)
		return fail(error, "other users have taken every name of the helper's socket: put the segment in a folder of its own");
	char path[SOCKET_PATH_BYTES];
	memcpy(path, found->path, sizeof path);
	if (strlen(path) >= ADDRESS_BYTES && shorten(a, path, error))
		return ERR_OTHER;
	char *kept = a->by_name[found->name];
	if (strcmp(kept, path) != 0) /* another thread may be reading it */
		memcpy(kept, path, strlen(path) + 1);
	*address = kept;
	return ERR_NONE;
}
