/*
 * Telling one nginx on a host from another. The names and the locks are
 * those of ../lua/host.lua and ../lua/default_path.lua, and must stay so.
 *
 * The first instance keeps the default path. Its workers hold read locks on the folder, which the kernel
 * drops when they die. A path has a range of bytes for candidates and one for owners, with a byte for each instance.
 */

#include "module.h"

#define FOLDER "/dev/shm"
#define USUAL_PATH FOLDER "/nginx"
#define REMEDY "choose a path with shmetrics_segment"
#define RANGE ((off_t)1 << 32)

enum { CLAIM_TRIES = 1000, FIELDS_BEFORE_START_TIME = 19 };

static uint32_t checksum_of(const char *first, const char *second)
{
	uint32_t crc;
	ngx_crc32_init(crc);
	ngx_crc32_update(&crc, (u_char *)first, strlen(first));
	ngx_crc32_update(&crc, (u_char *)second, strlen(second));
	ngx_crc32_final(crc);
	return crc;
}

const char *ngx_shmetrics_config_file(void)
{
	static char path[NGX_MAX_PATH];
	ngx_str_t file = ngx_cycle->conf_file;
	if (file.data[0] == '/' || !getcwd(path, sizeof path))
		path[0] = 0;
	u_char *start = (u_char *)path;
	u_char *end = ngx_slprintf(start + strlen(path), start + sizeof path - 1, "/%V", &file);
	u_char *kept = start + 1;
	for (const u_char *next = kept; next < end; next++) {
		if (*next != '/' || kept[-1] != '/')
			*kept++ = *next;
	}
	*kept = 0;
	return path;
}

/* Leaves text empty if the file cannot be read. */
static void read_text(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd < 0 ? 0 : read(fd, text, size - 1);
	text[ngx_max(len, 0)] = 0;
	if (fd >= 0)
		close(fd);
}

/* A process id alone repeats, above all in containers. So this adds the boot, and the master's start time. */
uint64_t ngx_shmetrics_run_id(void)
{
	ngx_pid_t master = ngx_process == NGX_PROCESS_WORKER ? ngx_parent : ngx_pid;
	char path[64];
	char stat[1024];
	char boot[64];
	char started[32] = "";
	(void)snprintf(path, sizeof path, "/proc/%d/stat", master);
	read_text(path, stat, sizeof stat);
	read_text("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
	const char *field = strrchr(stat, ')');
	for (int i = 0; field && i <= FIELDS_BEFORE_START_TIME; i++)
		field = strchr(field + 1, ' ');
	if (field)
		(void)sscanf(field, " %31[0-9]", started);
	return (uint64_t)checksum_of(boot, started) << 32 | (uint64_t)master;
}

static int folder = -1; /* stays open, since closing it would drop the locks */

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
static bool claim(const char *path)
{
	if (folder < 0)
		folder = open(FOLDER, O_RDONLY | O_CLOEXEC);
	if (folder < 0)
		return true; /* opening the segment then says what is wrong */
	off_t candidates = (off_t)(checksum_of(path, "") % (1 << 29)) * 2 * RANGE;
	off_t owners = candidates + RANGE;
	/* Two containers can share the folder, and each have a file of one name. */
	char mounts[64] = "";
	if (readlink("/proc/self/ns/mnt", mounts, sizeof mounts - 1) < 0)
		mounts[0] = 0;
	off_t own = checksum_of(ngx_shmetrics_config_file(), mounts);
	for (int i = 0; i < CLAIM_TRIES && !has_rival(owners, own); i++) {
		request_lock(F_OFD_SETLK, F_RDLCK, candidates + own, 1);
		/* An owner stays a candidate, so two instances never both get past this. */
		if (!has_rival(candidates, own)) {
			request_lock(F_OFD_SETLK, F_RDLCK, owners + own, 1);
			return true;
		}
		request_lock(F_OFD_SETLK, F_UNLCK, candidates + own, 1);
		ngx_msleep(1);
	}
	return false;
}

/* Some people keep nginx's cache or temporary files there. */
static bool is_folder(const char *path)
{
	struct stat info;
	return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static const char *obstacle(void) { return is_folder(USUAL_PATH) ? USUAL_PATH " is a folder" : "another nginx counts in " USUAL_PATH; }

const char *ngx_shmetrics_default_path(shmetrics_error *problem)
{
	static char apart[sizeof USUAL_PATH "-12345678"];
	static const char *claimed;
	if (claimed)
		return claimed;
	(void)snprintf(apart, sizeof apart, USUAL_PATH "-%08x", checksum_of(ngx_shmetrics_config_file(), ""));
	/* An instance that was kept apart finds its counts again, even while the other is down. */
	if (access(apart, R_OK) == 0 && claim(apart)) {
		claimed = apart;
	} else if (!is_folder(USUAL_PATH) && claim(USUAL_PATH)) {
		claimed = USUAL_PATH;
	} else if (claim(apart)) {
		claimed = apart;
		/* nginx drops warnings by default. */
		ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0, "shmetrics: %s, so this nginx counts in %s; " REMEDY, obstacle(), apart);
	} else {
		(void)snprintf(problem->text, sizeof problem->text, "%s; " REMEDY, obstacle());
	}
	return claimed;
}
