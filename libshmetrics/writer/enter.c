/* Entering and leaving the library. The first call in each second does the duties that Go gives a goroutine. */

#include "writer.h"

bool duties_in_calls = true;

/*
 * A child gives up its parent's attachment, so that the handles it has inherited
 * read as deleted. They bind again in an attachment of its own, to its own shares.
 */
static void rejoin(struct worker *w)
{
	uint64_t parents_attachment = w->attachment;
	uint64_t parents_id = w->seg.self_id;
	uint64_t parents_file = w->seg.hash_key.k0;
	if (!seg_close_inherited(&w->seg))
		report_stale_handles(w);
	forget_detached(w); /* the parent makes those updates itself */
	w->report.last_warning = 0;
	bool followed = follow_file(w);
	bool is_same_file = followed && w->seg.hash_key.k0 == parents_file;
	/* The parent's file has the families already. So each can wait for its first use, or for its turn. */
	if (is_same_file) {
		w->kept_attachment = w->attachment;
		w->in_turn = NULL;
		if (w->ancestor == 0)
			w->ancestor = parents_id;
	}
	keep_families_alive(w);
	inherit_gauges(w, parents_attachment, is_same_file);
}

/* A sweeper would free what a worker without its locks is allocating, so this cannot wait for the next second. */
static void follow_if_locks_are_lost(void)
{
	for (struct worker *w = workers; w; w = w->next) {
		if (seg_lost_locks(&w->seg))
			keep_up(w);
	}
}

/* Of the thread that holds the lock, which it would keep for good if it were cancelled. */
static int hosts_cancel_state;
static int errno_at_entry; /* of that thread too */

void enter(void)
{
	pthread_mutex_lock(&process->lock);
	errno_at_entry = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &hosts_cancel_state);
	int64_t second = wall_second();
	if (process->duties_second == second && !process_is_unwiped_child()) {
		follow_if_locks_are_lost();
		return;
	}
	bool forked = process_begin();
	for (struct worker *w = workers; forked && w; w = w->next)
		rejoin(w);
	follow_if_locks_are_lost();
	/* A sweeper may have emptied an idle process's file, and on a full tmpfs a touch of it is SIGBUS. */
	bool was_idle = !forked && second - process->duties_second > 2;
	for (struct worker *w = workers; was_idle && duties_in_calls && w; w = w->next)
		(void)follow_file(w);
	/* Only now may other threads update without the lock. They need not wait for the rest. */
	__atomic_store_n(&process->duties_second, second, __ATOMIC_RELEASE);
	for (struct worker *w = workers; duties_in_calls && w; w = w->next) {
		if (!forked)
			keep_up(w);
		sweep_if_due(w);
	}
}

void leave(void)
{
	struct log_line *lines = take_pending_lines();
	int cancel_state = hosts_cancel_state;
	int hosts_errno = errno_at_entry;
	pthread_mutex_unlock(&process->lock);
	pthread_setcancelstate(cancel_state, NULL);
	deliver_lines(lines);
	errno = hosts_errno;
}
