#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base.h"

static int64_t micros(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (int64_t)now.tv_sec * SECOND + now.tv_nsec / 1000;
}

int64_t unix_micros(void) { return micros(CLOCK_REALTIME); }
int64_t steady_micros(void) { return micros(CLOCK_MONOTONIC); }

void sleep_millis(int millis) { (void)nanosleep(&(struct timespec){.tv_nsec = millis * 1000000L}, NULL); }

bool due(int64_t *last, int64_t interval)
{
	int64_t now = steady_micros();
	if (*last != 0 && now - *last < interval)
		return false;
	*last = now;
	return true;
}

/* These two are system calls because a library that links to glibc's stat needs glibc 2.33. */

int stat_descriptor(int fd, struct stat *info)
{
	*info = (struct stat){0};
	return (int)syscall(SYS_fstat, fd, info);
}

int stat_path(const char *path, struct stat *info, int flags)
{
	*info = (struct stat){0};
	return (int)syscall(SYS_newfstatat, AT_FDCWD, path, info, flags);
}

size_t read_small_file(const char *path, void *bytes, size_t capacity)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 0;
	ssize_t len = read(fd, bytes, capacity);
	close(fd);
	return len < 0 ? 0 : (size_t)len;
}

const char *base_name(const char *path) { return strrchr(path, '/') + 1; }

void folder_of(const char *path, char folder[PATH_BYTES])
{
	int len = (int)(base_name(path) - path) - 1;
	(void)snprintf(folder, PATH_BYTES, "%.*s", MAX(len, 1), path);
}
