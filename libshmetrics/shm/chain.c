#include "shm.h"

/* Brent's method, which puts no limit on a sound list. */
bool cycle_guard_visit(struct cycle_guard *g, offset at)
{
	if (at == g->mark)
		return false;
	g->steps++;
	if ((g->steps & (g->steps - 1)) == 0)
		g->mark = at;
	return true;
}

uint32_t seg_bucket_of(const struct segment *s, text key)
{
	uint32_t first = 0;
	uint32_t count = catalog_buckets(&s->layout);
	if (key.len == 0 || key.data[0] != 0) {
		first = count;
		count = s->layout.buckets.length - first;
	}
	return first + (uint32_t)(__extension__(unsigned __int128) hash_sum(s->hash_key, key) * count >> 64);
}

uint32_t seg_bucket_of_record(const struct segment *s, record r)
{
	uint32_t bucket = seg_bucket_of(s, (text){(const char *)&s->words[record_key_at(r)], r.detail});
	/* The hash's plain loads must come before the caller's check. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return bucket;
}

/* Reads the next record of a walk. It returns false for damage. */
static bool walk_step(const struct segment *s, struct cycle_guard *guard, offset at, struct head *head)
{
	FAILPOINT("walk/before-record");
	return cycle_guard_visit(guard, at) && seg_record_at(s, at, head);
}

static error_code first_match(const struct segment *s, offset at, record_match *match, const void *wanted, record *found)
{
	struct cycle_guard guard = {0};
	*found = (record){0};
	for (struct head head; at != 0; at = head.next) {
		if (!walk_step(s, &guard, at, &head))
			return ERR_CORRUPT;
		if (match(s, &head, wanted)) {
			*found = head.block;
			break;
		}
	}
	return ERR_NONE;
}

error_code seg_search(const struct segment *s, uint32_t bucket, record_match *match, const void *wanted, record *found, uint64_t *seen)
{
	for (int i = 0; i < MAX_RESTARTS; i++) {
		*seen = load(seg_bucket(s, bucket));
		error_code err = first_match(s, link_head(*seen), match, wanted, found);
		if (link_same_version(*seen, load(seg_bucket(s, bucket))))
			return err;
	}
	*found = (record){0};
	return ERR_CORRUPT;
}

static error_code walk_members(const struct segment *s, uint32_t bucket, offset at, struct records *list)
{
	struct cycle_guard guard = {0};
	list->len = 0;
	for (struct head head; at != 0; at = head.next) {
		/* A key that hashes to this bucket is intact, and so is its size. */
		if (!walk_step(s, &guard, at, &head) || seg_bucket_of_record(s, head.block) != bucket)
			return ERR_CORRUPT;
		if (!records_append(list, head.block))
			return ERR_NO_MEMORY;
	}
	return ERR_NONE;
}

error_code seg_members(const struct segment *s, uint32_t bucket, struct records *list)
{
	for (int i = 0; i < MAX_RESTARTS; i++) {
		uint64_t seen = load(seg_bucket(s, bucket));
		error_code err = walk_members(s, bucket, link_head(seen), list);
		if (link_same_version(seen, load(seg_bucket(s, bucket))))
			return err;
	}
	list->len = 0;
	return ERR_CORRUPT;
}

void seg_live_members(const struct segment *s, uint32_t bucket, struct records *list)
{
	list->len = 0;
	if (bucket >= s->layout.buckets.length || link_head(load(seg_bucket(s, bucket))) == 0)
		return;
	(void)seg_members(s, bucket, list); /* what stands before any damage is sound */
	size_t live = 0;
	for (size_t i = 0; i < list->len; i++) {
		if (seg_alive(s, list->items[i]))
			list->items[live++] = list->items[i];
	}
	list->len = live;
}
