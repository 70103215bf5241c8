/*
 * Telling one instance of a server from another, and one run of it from the next.
 * Workers of two releases meet during a reload, so the checksums and the locks must stay as they are.
 *
 * The first instance keeps the usual path. Its workers say so with read locks on the folder, which the kernel drops when
 * they die. Each path has two ranges of bytes there, for candidates and for owners, and each instance has one byte in a range.
 */

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "api.h"

#define FOLDER "/dev/shm"
#define RANGE ((off_t)1 << 32)

enum { CLAIM_TRIES = 1000, FIELDS_BEFORE_START_TIME = 19 };

/* Continues a CRC-32, which starts at zero. */
static uint32_t crc_of(uint32_t crc, const char *string)
{
	crc = ~crc;
	for (; *string; string++) {
		crc ^= (unsigned char)*string;
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
	}
	return ~crc;
}

/* A process id alone repeats, above all in containers. So this adds the boot, and the process's start time. */
uint64_t shmetrics_run_of(int pid)
{
	KEEP_ERRNO;
	char path[64];
	char stat[1024] = "";
	char boot[64] = "";
	char started[32] = "";
	(void)snprintf(path, sizeof path, "/proc/%d/stat", pid);
	(void)read_small_file(path, stat, sizeof stat - 1);
	(void)read_small_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot - 1);
	const char *field = strrchr(stat, ')');
	for (int i = 0; field && i <= FIELDS_BEFORE_START_TIME; i++)
		field = strchr(field + 1, ' ');
	if (field)
		(void)snprintf(started, sizeof started, "%.*s", (int)strspn(field + 1, "0123456789"), field + 1);
	return (uint64_t)crc_of(crc_of(0, boot), started) << 32 | (uint32_t)pid;
}

static int folder = -1; /* stays open, since closing it would drop the locks */

static bool open_folder(void)
{
	enter();
	if (folder < 0)
		folder = open(FOLDER, O_RDONLY | O_CLOEXEC);
	bool is_open = folder >= 0;
	leave();
	return is_open;
}

static short request_lock(int command, short type, off_t start, off_t len)
{
	struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = len};
	if (len == 0 || fcntl(folder, command, &lock) != 0)
		return F_UNLCK;
	return lock.l_type;
}

static bool is_locked(off_t start, off_t len) { return request_lock(F_OFD_GETLK, F_WRLCK, start, len) == F_RDLCK; }
static bool has_rival(off_t range, off_t own) { return is_locked(range, own) || is_locked(range + own + 1, RANGE - own - 1); }

/* Returns false if another live instance has the path. */
static bool lock_path(const char *path, const char *instance)
{
	if (!open_folder())
		return true; /* opening the segment then says what is wrong */
	off_t candidates = (off_t)(crc_of(0, path) % (1 << 29)) * 2 * RANGE;
	off_t owners = candidates + RANGE;
	/* Two containers can share the folder, and each have an instance of one name. */
	char mounts[64] = "";
	if (readlink("/proc/self/ns/mnt", mounts, sizeof mounts - 1) < 0)
		mounts[0] = 0;
	off_t own = crc_of(crc_of(0, instance), mounts);
	for (int i = 0; i < CLAIM_TRIES && !has_rival(owners, own); i++) {
		request_lock(F_OFD_SETLK, F_RDLCK, candidates + own, 1);
		/* An owner stays a candidate, so two instances never both get past this. */
		if (!has_rival(candidates, own)) {
			request_lock(F_OFD_SETLK, F_RDLCK, owners + own, 1);
			return true;
		}
		request_lock(F_OFD_SETLK, F_UNLCK, candidates + own, 1);
		sleep_millis(1);
	}
	return false;
}

static int give_path(const char *chosen, shmetrics_text *path, shmetrics_error *note)
{
	*path = (text){text_copy(text_of(chosen)), strlen(chosen)};
	if (path->data)
		return SHMETRICS_OK;
	fail(note, "%s", error_text(ERR_NO_MEMORY));
	return SHMETRICS_FAILED;
}

int shmetrics_claim_path(const char *usual, const char *server, const char *instance, shmetrics_text *path, shmetrics_error *note)
{
	KEEP_ERRNO;
	note->text[0] = 0;
	char apart[PATH_BYTES];
	(void)snprintf(apart, sizeof apart, "%s-%08x", usual, crc_of(0, instance));
	/* An instance that was kept apart finds its counts again, even while the other is down. */
	if (access(apart, R_OK) == 0 && lock_path(apart, instance))
		return give_path(apart, path, note);
	struct stat info;
	bool is_folder = stat_path(usual, &info, 0) == 0 && S_ISDIR(info.st_mode); /* some keep a server's cache there */
	if (!is_folder && lock_path(usual, instance))
		return give_path(usual, path, note);

	shmetrics_error obstacle;
	if (is_folder)
		fail(&obstacle, "%s is a folder", quote(text_of(usual)).text);
	else
		fail(&obstacle, "another %s counts in %s", server, quote(text_of(usual)).text);
	if (!lock_path(apart, instance)) {
		*note = obstacle;
		return SHMETRICS_FAILED;
	}
	fail(note, "%s, so this %s counts in %s", obstacle.text, is_folder ? server : "one", quote(text_of(apart)).text);
	return give_path(apart, path, note);
}
