#include <stdlib.h>

#include "writer.h"

static uint64_t stamp_of(const struct family *f) { return f->settings.cells[CELL_REGISTERED]; }

/* Writes one setting, unless a later registration has begun. */
static void write_setting(struct family *f, size_t cell, uint64_t value)
{
	struct segment *s = segment_of(f);
	struct cells cells = seg_cells(s, f->record);
	/* A death here leaves a mixture of two registrations' settings, until the next. */
	FAILPOINT("register/before-setting");
	for (uint64_t old; seg_load_to_write(s, f->record, &cells, cell, &old);) {
		/* A later registration that names no spelling leaves that to us. */
		bool left_open = cell == CELL_BOUND_SPELLING && old == 0;
		bool superseded = !left_open && family_cell(s, f->record, CELL_REGISTERED) > stamp_of(f);
		if (old == value || superseded || cells_swap(&cells, cell, old, value))
			return;
	}
}

static void write_help(struct family *f)
{
	struct segment *s = segment_of(f);
	struct buffer bytes = {0};
	if (f->help.block.at == 0 || read_packed(s, f->help.block, 0, &bytes))
		bytes.len = 0;
	if (!text_equal(buffer_text(&bytes), buffer_text(&f->settings.help))) {
		struct extension e;
		bool created;
		f->help_pending = extend_with_packed(s, f->record, KIND_HELP, stamp_of(f), buffer_text(&f->settings.help), &e, &created) != ERR_NONE;
		if (created)
			f->help = e; /* or the duties would take it for another's, and register the family again */
	}
	buffer_free(&bytes);
}

static void write_settings(struct family *f)
{
	if (family_cell(segment_of(f), f->record, CELL_REGISTERED) <= stamp_of(f)) {
		for (size_t cell = 0; cell < SETTING_CELLS; cell++)
			write_setting(f, cell, f->settings.cells[cell]);
		write_setting(f, CELL_PROGRAM, f->worker->identity.program);
		write_help(f);
	}
	if (f->settings.bound_spelling != 0)
		write_setting(f, CELL_BOUND_SPELLING, f->settings.bound_spelling);
}

/* Checks that a record is d's, and tells sweepers that this worker has it. */
static error_code check_and_mark(struct worker *w, const struct definition *d, record r)
{
	struct segment *s = &w->seg;
	struct definition found = {0};
	error_code err = read_definition(s, r, &found);
	if (!err && !text_equal(buffer_text(&found.encoded), buffer_text(&d->encoded)))
		err = ERR_OTHER;
	buffer_free(&found.encoded);
	if (err)
		return err;
	list_in_marks(s, w->marks, r);
	err = mark_use(s, r);
	if (err != ERR_FULL)
		return err;
	seg_set_flags(s, seg_flags(s, s->self_slot) & ~(uint32_t)FLAG_MARKS_USE); /* sweepers then keep every family for as long as this worker lives */
	return ERR_NONE;
}

static void adopt_record(struct family *f, record r, struct label_order order)
{
	if (f->attachment != f->worker->attachment || f->order.stored_id != order.stored_id) {
		f->next_unreported = 0;
		f->limit = (struct limit_ref){0};
		f->overflow->attachment = 0;
		f->overflow->target = (struct cells){0};
	}
	free(f->order.declared);
	f->order = order;
	f->attachment = f->worker->attachment;
	f->record = r;
	f->help = latest_help(segment_of(f), r);
	f->help_pending = false;
}

static error_code mark_labels_vary(struct segment *s, record family)
{
	struct extension e;
	bool created;
	/* A death here leaves a family that the sweeper may take for an earlier version. */
	FAILPOINT("register/before-labels-vary");
	return seg_extend(s, family, KIND_LABELS_VARY, 0, &(struct spec){.cells = 1, .priority = ESSENTIAL}, &e, &created);
}

static error_code register_in_segment(struct family *f)
{
	struct definition agreed = {0};
	struct label_order order;
	record r;
	error_code err = insert_in_agreed_order(f, &agreed, &r);
	if (!err)
		err = check_and_mark(f->worker, &agreed, r);
	if (!err)
		err = mark_declared(segment_of(f), r, f->settings.cells);
	if (!err && f->labels_vary)
		err = mark_labels_vary(segment_of(f), r);
	if (!err && !new_label_order(&f->definition, &agreed, &order))
		err = ERR_NO_MEMORY;
	buffer_free(&agreed.encoded);
	if (err)
		return err;
	adopt_record(f, r, order);
	/* An earlier stamp may be from another file, under a clock that has since been put back. */
	uint64_t stamp = seg_stamp(segment_of(f), stamp_of(f));
	if (stamp_of(f) == 0)
		f->settings.cells[CELL_REGISTERED] = stamp;
	write_settings(f);
	follow_quantiles(f);
	/* A sweeper may be about to expire a series by the settings that held until now. */
	seg_cancel_expiry(segment_of(f), order.stored_id);
	return ERR_NONE;
}

/* Finds or inserts the family's record, and writes the settings there unless a later registration has written its own. */
error_code ensure_record(struct family *f)
{
	error_code err = segment_of(f)->words ? ERR_GONE : ERR_CLOSED;
	while (err == ERR_GONE) /* the record was removed meanwhile */
		err = register_in_segment(f);
	return err;
}

error_code live_record(struct family *f)
{
	if (is_current(f->worker, f->attachment) && seg_touch(segment_of(f), f->record))
		return ERR_NONE;
	return ensure_record(f);
}

/* Reports whether f's registration is the latest, and yet the segment has other settings. */
static bool settings_outdated(const struct family *f)
{
	const struct segment *s = segment_of(f);
	uint64_t cells[SETTING_CELLS];
	if (seg_read(s, f->record, 0, cells, SETTING_CELLS) || cells[CELL_REGISTERED] != stamp_of(f))
		return false;
	uint64_t spelling = f->settings.bound_spelling;
	return f->help_pending || memcmp(cells, f->settings.cells, sizeof cells) != 0 ||
		(spelling != 0 && family_cell(s, f->record, CELL_BOUND_SPELLING) != spelling) ||
		!record_equal(latest_help(s, f->record).block, f->help.block);
}

/* Puts back what the family needs in the segment: its record, its settings and its overflow series' room. */
void keep_alive(struct family *f)
{
	if (f->is_replaced || live_record(f))
		return;
	revive(f->overflow);
	log_conflict(f);
	follow_quantiles(f);
	if (settings_outdated(f) || !has_declared(segment_of(f), f->record))
		(void)ensure_record(f);
}

enum reason refuse(struct family *f, enum reason why)
{
	error_code err = live_record(f);
	if (err == ERR_CLOSED) {
		f->worker->detached.dropped++;
		return DETACHED;
	}
	if (!err)
		add_to_cell(segment_of(f), f->record, (size_t)CELL_REFUSALS + why - SEGMENT_FULL, 1);
	if (why == SEGMENT_FULL)
		f->worker->found_no_room = true;
	report_refusal(f, why);
	return why;
}
