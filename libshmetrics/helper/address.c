/*
 * Where the helper listens. That is PATH.sock, or PATH.UID.sock if another user has left
 * a PATH.sock that the helper may not replace, as in /dev/shm. UID is the segment's owner.
 */

#include <fcntl.h>
#include <stdio.h>

#include "helper.h"

/* Anybody may be able to create a file in the folder, but only these are the segment's writers. */
static bool is_of_a_writer(const struct stat *socket, const struct stat *segment)
{
	return socket->st_uid == segment->st_uid || socket->st_gid == segment->st_gid;
}

enum socket_name find_socket(const struct segment *s, char path[SOCKET_PATH_BYTES])
{
	(void)snprintf(path, SOCKET_PATH_BYTES, "%s.sock", s->path);
	struct stat segment;
	if (stat_path(s->path, &segment, AT_SYMLINK_NOFOLLOW) != 0)
		return USUAL_SOCKET;
	char owners_path[SOCKET_PATH_BYTES];
	(void)snprintf(owners_path, sizeof owners_path, "%s.%u.sock", s->path, segment.st_uid);
	struct stat socket;
	bool may_be_owners;
	if (stat_path(owners_path, &socket, AT_SYMLINK_NOFOLLOW) == 0)
		may_be_owners = is_of_a_writer(&socket, &segment);
	else
		may_be_owners = stat_path(path, &socket, AT_SYMLINK_NOFOLLOW) == 0 && socket.st_uid != segment.st_uid;
	if (!may_be_owners || is_listening(path))
		return USUAL_SOCKET;
	memcpy(path, owners_path, sizeof owners_path);
	return OWNERS_SOCKET;
}

/* Replaces a socket's path with one by way of a descriptor of its folder. */
static error_code shorten(struct helper *h, char path[SOCKET_PATH_BYTES], shmetrics_error *error)
{
	char folder[PATH_BYTES];
	folder_of(path, folder);
	/* The host may have closed the descriptor, and used its number again. */
	struct stat held;
	struct stat wanted;
	if (!h->has_folder || stat_descriptor(h->folder_fd, &held) != 0 || stat_path(folder, &wanted, 0) != 0 || !same_file(&held, &wanted))
		h->folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	h->has_folder = h->folder_fd >= 0;
	if (!h->has_folder)
		return fail_errno(error, "open %s", folder);
	char short_path[ADDRESS_BYTES];
	if (snprintf(short_path, sizeof short_path, "/proc/self/fd/%d/%s", h->folder_fd, base_name(path)) >= ADDRESS_BYTES)
		return fail(error, "the segment's file name is too long for a socket's: keep it to 70 bytes");
	memcpy(path, short_path, sizeof short_path);
	return ERR_NONE;
}

error_code helper_address(struct helper *h, const struct segment *s, const char **address, shmetrics_error *error)
{
	char path[SOCKET_PATH_BYTES];
	char *kept = h->addresses[find_socket(s, path)];
	if (strlen(path) >= ADDRESS_BYTES && shorten(h, path, error))
		return ERR_OTHER;
	if (strcmp(kept, path) != 0) /* another thread may be reading it */
		memcpy(kept, path, strlen(path) + 1);
	*address = kept;
	return ERR_NONE;
}
