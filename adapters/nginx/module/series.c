/*
 * A worker's cache of bound series, for all metrics. A key's hash picks a set of a few entries, and
 * a full set drops its oldest. So no choice of label values makes a lookup slow, or the cache larger
 * than about 25 MB. A series that is not cached counts as exactly, but is bound for each update.
 */

#include "module.h"

enum { SET_BITS = 13, WAYS = 4, MAX_KEY_WORDS = 32 };

/* The metric's handle, and then each label value: its length in one byte, and its bytes. Zeros fill the last word. */
struct key {
	size_t len;
	uint64_t words[MAX_KEY_WORDS + 1];
};

struct entry {
	shmetrics_series series;
	size_t key_len;
	uint64_t key[];
};

struct way {
	uint64_t hash;
	struct entry *entry;
};

static _Alignas(64) struct way sets[1 << SET_BITS][WAYS];

/* Returns false if the values are too long to cache. */
static bool make_key(const struct metric *metric, const shmetrics_text *values, struct key *key)
{
	key->words[0] = metric->handle;
	u_char *start = (u_char *)key->words;
	u_char *next = start + sizeof(uint64_t);
	const u_char *end = start + MAX_KEY_WORDS * sizeof(uint64_t);
	for (size_t i = 0; i < metric->config.definition.label_count; i++) {
		if (values[i].len >= (size_t)(end - next))
			return false;
		*next++ = (u_char)values[i].len;
		if (values[i].len > 0)
			next = ngx_cpymem(next, values[i].data, values[i].len);
	}
	ngx_memzero(next, sizeof(uint64_t));
	key->len = ((size_t)(next - start) + sizeof(uint64_t) - 1) / sizeof(uint64_t);
	return true;
}

static uint64_t hash_of(const struct key *key)
{
	uint64_t hash = 0;
	for (size_t i = 0; i < key->len; i++)
		hash = (hash ^ hash >> 29 ^ key->words[i]) * UINT64_C(0x9E3779B97F4A7C15);
	return hash;
}

static shmetrics_series *find(struct way *set, uint64_t hash, const struct key *key)
{
	for (size_t i = 0; i < WAYS && set[i].entry; i++) {
		struct entry *entry = set[i].entry;
		if (set[i].hash == hash && entry->key_len == key->len && memcmp(entry->key, key->words, key->len * sizeof(uint64_t)) == 0)
			return &entry->series;
	}
	return NULL;
}

/* Takes the series over, unless it returns false. */
static bool keep(struct way *set, uint64_t hash, const struct key *key, const shmetrics_series *series)
{
	struct entry *entry = malloc(sizeof *entry + key->len * sizeof(uint64_t));
	if (!entry)
		return false;
	entry->series = *series;
	entry->key_len = key->len;
	memcpy(entry->key, key->words, key->len * sizeof(uint64_t));
	struct entry *oldest = set[WAYS - 1].entry;
	if (oldest)
		shmetrics_release(&oldest->series);
	free(oldest);
	memmove(set + 1, set, (WAYS - 1) * sizeof *set);
	set[0] = (struct way){hash, entry};
	return true;
}

static int update_series(const struct metric *metric, const shmetrics_text *values, series_update *update, double value)
{
	struct key key;
	bool has_key = make_key(metric, values, &key);
	uint64_t hash = has_key ? hash_of(&key) : 0;
	struct way *set = sets[hash >> (64 - SET_BITS)];
	shmetrics_series *cached = has_key ? find(set, hash, &key) : NULL;
	if (cached)
		return update(cached, value);
	shmetrics_series series;
	bool is_bound = shmetrics_bind(metric->handle, values, metric->config.definition.label_count, &series) == SHMETRICS_OK;
	int result = update(&series, value);
	if (!is_bound || !has_key || !keep(set, hash, &key, &series))
		shmetrics_release(&series);
	return result;
}

void ngx_shmetrics_update(struct metric *metric, const shmetrics_text *values, series_update *update, double value)
{
	if (!metric->handle) {
		current_conf()->dropped++;
		return;
	}
	int result = update_series(metric, values, update, value);
	if (result != SHMETRICS_OK)
		ngx_shmetrics_log_refused_labels(metric, result, values);
}
