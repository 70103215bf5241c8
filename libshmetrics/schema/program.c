#include "schema.h"

program_id program_named(text name)
{
	uint64_t hash = checksum(name);
	return (program_id)MAX((hash >> 32 ^ hash) % (1 << PROGRAM_BITS), 1);
}

struct run_key { char bytes[2 + sizeof(program_id)]; };

static struct run_key run_key(program_id p)
{
	struct run_key key = {{0, 'R'}};
	memcpy(key.bytes + 2, &p, sizeof p);
	return key;
}

bool is_latest_run(const struct segment *s, program_id p, uint64_t run)
{
	struct run_key key = run_key(p);
	record r;
	uint64_t stored;
	if (seg_lookup(s, (text){key.bytes, sizeof key}, &r) || seg_read(s, r, 0, &stored, 1))
		stored = load(seg_shared_word(s, WORD_RUN));
	return run != 0 && stored == run;
}

/* Records a run, if there is room. */
void set_latest_run(struct segment *s, program_id p, uint64_t run)
{
	struct run_key key = run_key(p);
	struct spec spec = {.cells = RUN_CELLS, .init = &run, .init_len = 1, .priority = ESSENTIAL};
	record r;
	bool created;
	while (!seg_insert(s, (text){key.bytes, sizeof key}, &spec, &r, &created) && r.cells == RUN_CELLS) {
		struct cells cells = seg_cells(s, r);
		uint64_t old;
		if (seg_load_to_write(s, r, &cells, 0, &old) && (old == run || cells_swap(&cells, 0, old, run)))
			return;
	}
}
