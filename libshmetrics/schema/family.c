/* The catalog's records: families, their users, and operators' limits. */

#include <stdlib.h>
#include <unistd.h>

#include "schema.h"

enum { MARK_LEN = 2, FAMILY_KEY_LEN = MARK_LEN + sizeof(family_id) };

bool family_of_record(const struct segment *s, record r, family_id *id)
{
	if (r.detail != FAMILY_KEY_LEN)
		return false;
	uint64_t start = seg_key_start(s, r);
	*id = start >> 16 | load(&s->words[record_key_at(r) + 1]) << 48;
	return (uint16_t)start == 'F' << 8 && seg_alive(s, r);
}

struct family_key { char bytes[FAMILY_KEY_LEN]; };

static struct family_key family_key(family_id id)
{
	struct family_key key = {{0, 'F'}};
	memcpy(key.bytes + MARK_LEN, &id, sizeof id);
	return key;
}

record find_family(const struct segment *s, family_id id)
{
	struct family_key key = family_key(id);
	record r;
	(void)seg_lookup(s, (text){key.bytes, sizeof key}, &r);
	return r;
}

/* Gives a definition's record with no idle mark. A new one counts as the earliest registration until it gets its stamp. */
error_code insert_family(struct segment *s, const struct definition *d, const uint64_t settings[SETTING_CELLS], record *r)
{
	struct family_key key = family_key(d->id);
	const uint64_t head[CELL_DEFINITION] = {[CELL_TTL] = settings[CELL_TTL], settings[CELL_MAX_SERIES], settings[CELL_MAX_BUCKETS]};
	struct buffer cells = {0};
	buffer_append(&cells, head, sizeof head);
	pack_bytes(&cells, buffer_text(&d->encoded));
	size_t count = cells.len / WORD_SIZE;
	struct spec spec = {.cells = count + 1, .init = (const void *)cells.data, .init_len = count, .priority = ESSENTIAL};
	bool created;
	error_code err = cells.failed ? ERR_NO_MEMORY : seg_insert(s, (text){key.bytes, sizeof key}, &spec, r, &created);
	buffer_free(&cells);
	return !err && !seg_touch(s, *r) ? ERR_GONE : err;
}

error_code read_definition(const struct segment *s, record r, struct definition *d)
{
	family_id id;
	if (!family_of_record(s, r, &id))
		return ERR_GONE;
	error_code err = read_packed(s, r, CELL_DEFINITION, &d->encoded);
	if (err)
		return err;
	if (!decode_definition(d))
		return ERR_OTHER;
	return d->id == id ? ERR_NONE : ERR_CORRUPT;
}

uint64_t family_cell(const struct segment *s, record r, size_t cell)
{
	uint64_t value;
	return seg_read(s, r, cell, &value, 1) ? 0 : value;
}

struct extension latest_of_kind(const struct segment *s, record r, uint8_t kind)
{
	struct extensions list = {0};
	struct extension latest = {0};
	(void)seg_extensions(s, r, &list);
	for (size_t i = 0; i < list.len; i++) {
		if (extension_kind(list.items[i]) == kind && list.items[i].tag >= latest.tag)
			latest = list.items[i];
	}
	free(list.items);
	return latest;
}

error_code extend_with_packed(struct segment *s, record family, uint8_t kind, uint64_t stamp, text bytes, struct extension *e, bool *created)
{
	struct buffer cells = {0};
	pack_bytes(&cells, bytes);
	size_t count = cells.len / WORD_SIZE;
	struct spec spec = {.cells = count, .init = (const void *)cells.data, .init_len = count, .priority = ESSENTIAL};
	*created = false;
	error_code err = cells.failed ? ERR_NO_MEMORY : seg_extend(s, family, kind, stamp, &spec, e, created);
	buffer_free(&cells);
	return err;
}

error_code set_user_bit(struct segment *s, struct extension users, bool used)
{
	size_t cell = users_cell(s);
	uint64_t bit = users_bit(s);
	struct cells cells = seg_cells_even_if_idle(s, users);
	for (uint64_t bits; cells_load_checked(&cells, cell, &bits);) {
		uint64_t next = used ? bits | bit : bits & ~bit;
		if (next == bits || cells_swap(&cells, cell, bits, next))
			return ERR_NONE;
	}
	return ERR_GONE;
}

error_code mark_use(struct segment *s, record family)
{
	struct extension users;
	bool created;
	error_code err = seg_extend(s, family, KIND_USERS, users_tag(s), &(struct spec){.cells = USERS_CELLS, .priority = ESSENTIAL}, &users, &created);
	if (err)
		return err;
	/* A death here or later leaves a bit that counts for nobody. */
	FAILPOINT("register/before-use");
	return users.block.cells == USERS_CELLS ? set_user_bit(s, users, true) : ERR_CORRUPT;
}

void clear_use(struct segment *s, record family)
{
	struct extension users;
	uint64_t seen;
	if (!seg_find_extension(s, family, KIND_USERS, users_tag(s), &users, &seen) && users.block.cells == USERS_CELLS)
		(void)set_user_bit(s, users, false);
	clear_declared(s, family, (struct extension){0});
}

struct users other_users(const struct segment *s)
{
	struct users users = {0};
	int fd = seg_reopen(s);
	for (int slot = 0; slot < seg_slots_used(s); slot++) {
		uint32_t flags = seg_flags(s, slot);
		if (slot == s->self_slot || !worker_alive(fd, load(&seg_slot(s, slot)[SLOT_ID])))
			continue;
		if ((flags & FLAG_MARKS_USE) != 0) {
			users.live[slot / 64] |= UINT64_C(1) << slot % 64;
			users.live_words = (size_t)slot / 64 + 1;
		} else if ((flags & FLAG_JOINING) == 0) { /* one that is joining has no families yet */
			users.any_is_unmarked = true;
		}
	}
	if (fd >= 0)
		close(fd);
	return users;
}

bool users_have(const struct users *users, const struct segment *s, record family)
{
	for (size_t word = 0; word < users->live_words; word++) {
		struct extension e;
		uint64_t seen;
		if (!seg_find_extension(s, family, KIND_USERS, word / USERS_CELLS, &e, &seen) && (family_cell(s, e.block, word % USERS_CELLS) & users->live[word]) != 0)
			return true;
	}
	return users->any_is_unmarked;
}

bool limit_max_series(const struct segment *s, struct limit_ref *ref, text name, int32_t *max_series)
{
	uint64_t now = load(seg_shared_word(s, WORD_LIMITS));
	if (now != ref->checked) {
		char key[MARK_LEN + MAX_NAME_LEN] = {0, 'L'};
		memcpy(key + MARK_LEN, name.data, name.len);
		ref->checked = now;
		(void)seg_lookup(s, (text){key, MARK_LEN + name.len}, &ref->record);
	}
	/* The cell is one more than the limit, or zero if that is not set. */
	uint64_t cell = family_cell(s, ref->record, 0);
	*max_series = (int32_t)MIN(cell - 1, INT32_MAX);
	return cell != 0;
}
