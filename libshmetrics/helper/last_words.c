/*
 * A program's standard error, as one page of a file in memory. A pipe would need a
 * descriptor in the host, and would kill the program with SIGPIPE once the host had gone.
 */

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "helper.h"

/* Missing from old headers. */
enum { MEMFD_CLOEXEC = 1, MEMFD_ALLOW_SEALING = 2, ADD_SEALS = 1033, SEAL_GROW = 4 };

/* Leaves room in a shmetrics_error for what is said around the line. */
enum { MAX_LINE_BYTES = 300 };

int last_words_open(struct last_words *w)
{
	last_words_forget(w);
	int fd = (int)syscall(SYS_memfd_create, "shmetrics-helper-errors", MEMFD_CLOEXEC | MEMFD_ALLOW_SEALING);
	if (fd < 0)
		return -1;
	void *page = MAP_FAILED;
	if (ftruncate(fd, PAGE_BYTES) == 0 && fcntl(fd, ADD_SEALS, SEAL_GROW) == 0)
		page = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED) {
		close(fd);
		return -1;
	}
	w->page = page;
	return fd;
}

void last_words_forget(struct last_words *w)
{
	if (w->page)
		munmap(w->page, PAGE_BYTES);
	w->page = NULL;
}

text last_words_line(const struct last_words *w)
{
	text line = {w->page ? w->page : "", 0};
	while (line.len < MAX_LINE_BYTES && (unsigned char)line.data[line.len] >= ' ')
		line.len++;
	return line;
}
