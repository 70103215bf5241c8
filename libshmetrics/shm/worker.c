#include <unistd.h>

#include "shm.h"

static int64_t slot_lock(int slot) { return (1 << 10) + slot; }
static int64_t worker_lock(uint64_t id) { return (1 << 20) + (int64_t)(id % (UINT64_C(1) << 62)); }

static int slots(const struct segment *s) { return (int)(s->layout.slots.length / SLOT_WORDS); }

static uint64_t pid_namespace(void)
{
	struct stat info;
	return stat_path("/proc/self/ns/pid", &info, 0) == 0 ? info.st_ino : 0; /* zero matches nobody */
}

/* Skips ids that are held, as some are after an older copy was written over the file. */
static error_code take_id(struct segment *s, int holder, shmetrics_error *error)
{
	for (int i = 0; i < 2 * slots(s); i++) {
		s->self_id = __atomic_add_fetch(&s->words[H_LAST_WORKER], 1, __ATOMIC_SEQ_CST);
		int mine = try_lock(holder, worker_lock(s->self_id));
		if (mine < 0)
			return fail_errno(error, "lock the file");
		if (mine && s->self_id != 0)
			return ERR_NONE;
	}
	return fail(error, "another program has locked the file");
}

void seg_set_flags(struct segment *s, uint32_t flags)
{
	store(&seg_slot(s, s->self_slot)[SLOT_PID], (uint64_t)flags << 32 | (uint32_t)process->pid);
}

static void occupy(struct segment *s, int slot)
{
	for (;;) {
		uint64_t used = load(&s->words[H_SLOTS_USED]);
		if (used > (uint64_t)slot || compare_and_swap(&s->words[H_SLOTS_USED], used, (uint64_t)slot + 1))
			break;
	}
	if (s->self_id == 1)
		store(&s->words[H_ORIGINAL], 1); /* a death before this only makes later joins slower */
	s->self_slot = slot;
	s->predecessor = load(&seg_slot(s, slot)[SLOT_ID]);
	seg_clear_pending_alloc(s);
	seg_set_flags(s, FLAG_JOINING);
	store(&seg_slot(s, slot)[SLOT_PIDNS], pid_namespace());
	/* A death here leaves the slot with the id of an earlier, dead worker. */
	FAILPOINT("join/before-id");
	store(&seg_slot(s, slot)[SLOT_ID], s->self_id);
}

error_code seg_join(struct segment *s, int holder, shmetrics_error *error)
{
	if (take_id(s, holder, error))
		return ERR_OTHER;
	for (int i = 0; i < slots(s); i++) {
		int mine = try_lock(holder, slot_lock(i));
		if (mine < 0)
			return fail_errno(error, "lock the file");
		if (mine) {
			occupy(s, i);
			return ERR_NONE;
		}
	}
	return fail(error, "segment is full: all %d worker slots are taken", slots(s));
}

int seg_slots_used(const struct segment *s)
{
	uint64_t used = load(&s->words[H_SLOTS_USED]);
	return (int)MIN(used, (uint64_t)slots(s));
}

uint64_t seg_slots_digest(const struct segment *s)
{
	uint64_t sum = 0;
	for (int i = 0; i < seg_slots_used(s); i++)
		sum += load(&seg_slot(s, i)[SLOT_ID]) + load(&seg_slot(s, i)[SLOT_PID]);
	return sum;
}

bool worker_alive(int fd, uint64_t id) { return id != 0 && locked(fd, worker_lock(id)); }

bool seg_slot_alive_with(const struct segment *s, int fd, int slot, uint32_t flags)
{
	return slot < seg_slots_used(s) && (load(&seg_slot(s, slot)[SLOT_PID]) >> 32 & flags) != 0 && worker_alive(fd, load(&seg_slot(s, slot)[SLOT_ID]));
}

bool seg_worker_alive(const struct segment *s, uint64_t id)
{
	if (id == s->self_id)
		return true;
	int fd = seg_reopen(s);
	bool alive = worker_alive(fd, id);
	if (fd >= 0)
		close(fd);
	return alive;
}

bool seg_any_worker(const struct segment *s, worker_match *match, const void *wanted)
{
	for (int i = 0; i < seg_slots_used(s); i++) {
		uint64_t id = load(&seg_slot(s, i)[SLOT_ID]);
		if (id != s->self_id && match(i, seg_flags(s, i), wanted) && seg_worker_alive(s, id))
			return true;
	}
	return false;
}
