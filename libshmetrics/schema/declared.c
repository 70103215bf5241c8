/* The TTL and MaxSeries that each worker has registered; see internal/schema/declared.go. */

#include <stdlib.h>
#include <unistd.h>

#include "schema.h"

struct declared {
	uint64_t group;
	uint64_t cells[DECLARED_CELLS];
};

static bool read_declared(const struct segment *s, struct extension e, struct declared *d)
{
	d->group = e.tag & DECLARED_GROUPS;
	return extension_kind(e) == KIND_DECLARED && e.block.cells == DECLARED_CELLS && !seg_read(s, e.block, 0, d->cells, DECLARED_CELLS);
}

static bool by_self(const struct segment *s, const struct declared *d)
{
	return d->group == users_tag(s) && (d->cells[users_cell(s)] & users_bit(s)) != 0;
}

static bool by_live_worker(const struct segment *s, const struct declared *d)
{
	int fd = seg_reopen(s);
	bool found = false;
	for (int cell = 0; cell < USERS_CELLS; cell++) {
		for (uint64_t set = d->cells[cell]; !found && set != 0; set &= set - 1)
			found = seg_slot_alive_with(s, fd, (int)d->group * SLOTS_PER_EXTENSION + cell * 64 + __builtin_ctzll(set), FLAG_MARKS_USE);
	}
	if (fd >= 0)
		close(fd);
	return found;
}

void clear_declared(struct segment *s, record family, struct extension except)
{
	struct extensions list = {0};
	struct declared d;
	(void)seg_extensions(s, family, &list);
	for (size_t i = 0; i < list.len; i++) {
		if (read_declared(s, list.items[i], &d) && !record_equal(list.items[i].block, except.block) && by_self(s, &d))
			(void)set_user_bit(s, list.items[i], false);
	}
	free(list.items);
}

error_code mark_declared(struct segment *s, record family, const uint64_t settings[SETTING_CELLS])
{
	uint64_t init[DECLARED_CELLS] = {[DECLARED_TTL] = settings[CELL_TTL], [DECLARED_MAX_SERIES] = settings[CELL_MAX_SERIES]};
	init[users_cell(s)] = users_bit(s); /* or a sweeper could drop the new extension at once */
	text pair = {(const char *)&init[DECLARED_TTL], 2 * sizeof *init};
	uint64_t tag = (checksum(pair) & ~(uint64_t)DECLARED_GROUPS) | users_tag(s);
	struct spec spec = {.cells = DECLARED_CELLS, .init = init, .init_len = DECLARED_CELLS, .priority = ESSENTIAL};
	struct extension own;
	bool created;
	error_code err = seg_extend(s, family, KIND_DECLARED, tag, &spec, &own, &created);
	if (err == ERR_GONE)
		return err;
	/* A death here or later leaves bits that count for nobody. */
	FAILPOINT("register/before-declared");
	if (!err && own.block.cells == DECLARED_CELLS && set_user_bit(s, own, true))
		return ERR_GONE;
	clear_declared(s, family, own);
	return ERR_NONE;
}

static bool find_own(const struct segment *s, const struct extensions *list, struct declared *own)
{
	for (size_t i = 0; i < list->len; i++) {
		if (read_declared(s, list->items[i], own) && by_self(s, own))
			return true;
	}
	return false;
}

bool has_declared(const struct segment *s, record family)
{
	struct extensions list = {0};
	struct declared own;
	(void)seg_extensions(s, family, &list);
	bool found = find_own(s, &list, &own);
	free(list.items);
	return found;
}

static bool reached(uint64_t limit, int32_t series) { return (int32_t)limit > 0 && series >= (int32_t)limit; }

bool at_max_series(const struct segment *s, record family, int32_t series)
{
	struct extensions list = {0};
	struct declared d;
	(void)seg_extensions(s, family, &list);
	bool full = reached(find_own(s, &list, &d) ? d.cells[DECLARED_MAX_SERIES] : family_cell(s, family, CELL_MAX_SERIES), series);
	for (size_t i = 0; !full && i < list.len; i++)
		full = read_declared(s, list.items[i], &d) && reached(d.cells[DECLARED_MAX_SERIES], series) && by_live_worker(s, &d);
	free(list.items);
	return full;
}
