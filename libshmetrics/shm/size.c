#include <unistd.h>

#include "shm.h"

int64_t seg_size(const struct segment *s)
{
	int64_t size = (int64_t)load(&s->words[H_ROOM]);
	return size >= MIN_SIZE && size < s->ceiling ? size : s->ceiling;
}

/* Raises the segment's size as far as its ceiling allows. */
void seg_raise_size(struct segment *s, int64_t size)
{
	if (size == 0 || round_size(MIN(size, s->ceiling), &size, NULL))
		return;
	for (;;) {
		uint64_t old = load(&s->words[H_ROOM]);
		/* A death here changes nothing. */
		FAILPOINT("resize/before-size");
		if (seg_size(s) >= size || compare_and_swap(&s->words[H_ROOM], old, (uint64_t)size))
			return;
	}
}

int64_t seg_obtainable(const struct segment *s)
{
	int64_t size = seg_size(s);
	int fd = seg_reopen(s);
	if (fd < 0)
		return size;
	struct stat info;
	(void)stat_descriptor(fd, &info);
	int64_t lacking = (int64_t)layout_room_end(&s->layout, size) * WORD_SIZE - info.st_blocks * 512 - volume_of(fd).available;
	close(fd);
	return size - MAX(lacking, 0);
}
