/* How families and series lie in records, as in the Go package internal/schema. */
#ifndef SHMETRICS_SCHEMA_H
#define SHMETRICS_SCHEMA_H

#include "../shm/shm.h"

#pragma GCC visibility push(hidden)

/* Is no Reason in Go. It means that there is no segment to count a refusal in. */
#define DETACHED ((enum reason)(REASONS + 1))

/* A counter's cell is an integer for as long as every step was whole, and then a float with the sign bit set. */
static inline double count_float(uint64_t count) { return count < WHOLE_LIMIT ? (double)(int64_t)count : float_from_bits(count - WHOLE_LIMIT); }

static inline uint64_t count_plus(uint64_t count, double step)
{
	if (__builtin_expect(count < WHOLE_LIMIT / 2 && step < 0x1p62 && step == (double)(int64_t)step, true))
		return count + (uint64_t)(int64_t)step;
	return WHOLE_LIMIT | float_bits(count_float(count) + step);
}

static inline uint64_t float_plus(uint64_t bits, double step) { return float_bits(float_from_bits(bits) + step); }

static inline uint64_t clock_with_created_now(uint64_t clock)
{
	int64_t created = unix_micros() / MILLISECOND - CLOCK_EPOCH;
	return (uint64_t)MAX(created, 1) << 24 | (clock & 0xffffff);
}

static inline int64_t clock_created(uint64_t clock) { return clock >> 24 == 0 ? 0 : (int64_t)(clock >> 24) + CLOCK_EPOCH; }

/* A series count is added<<32 | removed. */
static inline int32_t series_count(uint64_t cell) { return (int32_t)((uint32_t)(cell >> 32) - (uint32_t)cell); }
static inline uint64_t series_count_added(uint64_t cell) { return cell + (UINT64_C(1) << 32); }
static inline uint64_t series_count_removed(uint64_t cell) { return cell >> 32 << 32 | (uint32_t)(cell + 1); }

/* key.c */

/* A family's id as the first word of its series' keys. */
typedef uint64_t family_id;

#define OVERFLOW_VALUES ((text){"\xfe", 1})

static inline bool is_overflow(text values) { return text_equal(values, OVERFLOW_VALUES); }
uint64_t checksum(text bytes);
/* Appends text with U+FFFD for each run of bytes that is not UTF-8. */
void append_repaired(struct buffer *b, text t);
void append_value(struct buffer *b, text value);
/* Takes the next text of a list. It returns false at the end. */
bool next_value(text *list, text *value);
/* Returns the place of a text in a list, or -1. */
int index_of_value(text list, text value);
/* Takes a series' key apart. It returns false for any other key. */
bool split_key(text key, family_id *id, text *values);
void pack_bytes(struct buffer *cells, text bytes);
/* Replaces bytes with what a block has packed from one cell on. */
error_code read_packed(const struct segment *s, struct block b, size_t from, struct buffer *bytes);

/* definition.c */

/* The shape of a family. name and labels, a text list, point into encoded. */
struct definition {
	struct buffer encoded;
	family_id id;
	int type, mode;
	size_t bound_count, label_count;
	text name, labels;
};

const char *type_name(int type);
bool valid_label_name(text name);
error_code validate_name(text name, shmetrics_error *error);
error_code new_definition(const shmetrics_definition *given, int mode, struct definition *d, shmetrics_error *error);
/* Fills in the rest from encoded. It returns false for a form that this version does not know. */
bool decode_definition(struct definition *d);
bool definition_is_native(const struct definition *d);
double definition_bound(const struct definition *d, size_t i);
size_t value_cells(const struct definition *d);
/* Returns an id that is the same for every order of the labels. */
uint64_t unordered_id(const struct definition *d);
bool equal_but_for_order(const struct definition *own, const struct definition *other);
bool equal_but_for_labels(const struct definition *a, const struct definition *b);
bool share_a_name(const struct definition *a, const struct definition *b);

/* family.c */

/* Reports whether a record is a family's, and gives its id. */
bool family_of_record(const struct segment *s, record r, family_id *id);
/* Returns the zero record if there is none. */
record find_family(const struct segment *s, family_id id);
error_code insert_family(struct segment *s, const struct definition *d, const uint64_t settings[SETTING_CELLS], record *r);
/* Replaces d with the definition in a family's record. ERR_OTHER means one that this version does not know. */
error_code read_definition(const struct segment *s, record r, struct definition *d);
/* Returns one of a family's cells, or zero if the record is gone. */
uint64_t family_cell(const struct segment *s, record r, size_t cell);
/* A help and quantiles are packed bytes, tagged with their registration's stamp. With none, the latest is the zero extension. */
struct extension latest_of_kind(const struct segment *s, record r, uint8_t kind);
static inline struct extension latest_help(const struct segment *s, record r) { return latest_of_kind(s, r, KIND_HELP); }
error_code extend_with_packed(struct segment *s, record family, uint8_t kind, uint64_t stamp, text bytes, struct extension *e, bool *created);
/* Where this worker's bit is in an extension that has one for each slot. */
static inline uint64_t users_tag(const struct segment *s) { return (uint64_t)s->self_slot / SLOTS_PER_EXTENSION; }
static inline size_t users_cell(const struct segment *s) { return (size_t)s->self_slot % SLOTS_PER_EXTENSION / 64; }
static inline uint64_t users_bit(const struct segment *s) { return UINT64_C(1) << s->self_slot % 64; }
error_code set_user_bit(struct segment *s, struct extension users, bool used);
error_code mark_use(struct segment *s, record family);
void clear_use(struct segment *s, record family);

/* The live workers at one moment, without this one; see schema.Users. */
struct users {
	uint64_t live[MAX_SLOTS / 64]; /* a bit for each slot whose worker marks its families */
	size_t live_words;             /* the later words of live are zero */
	bool any_is_unmarked;
};
struct users other_users(const struct segment *s);
/* Reports whether one of them may have a family. */
bool users_have(const struct users *users, const struct segment *s, record family);

/* Where one name's limit is, or that it has none. It starts as all zeros. */
struct limit_ref {
	uint64_t checked; /* WORD_LIMITS when the key was looked up */
	record record;
};

/* Gives an operator's MaxSeries for a name. It returns false if there is none. */
bool limit_max_series(const struct segment *s, struct limit_ref *ref, text name, int32_t *max_series);

/* marks.c */

/* Clears the marks that the slot's last worker has left on families. It returns the slot's marks record, or the zero record. */
record take_over_marks(struct segment *s);
/* Notes where a family is. It must come before the worker marks that family. */
void list_in_marks(struct segment *s, record marks, record family);

/* declared.c */

/* Records this worker's TTL and MaxSeries, in place of any that it had. Without room it records none. It fails only with ERR_GONE. */
error_code mark_declared(struct segment *s, record family, const uint64_t settings[SETTING_CELLS]);
void clear_declared(struct segment *s, record family, struct extension except);
bool has_declared(const struct segment *s, record family);
/* Reports whether so many series reach a live worker's MaxSeries. */
bool at_max_series(const struct segment *s, record family, int32_t series);

/* program.c */

/* Names the workers of one server, or all the runs of one job. Zero is an unknown program. */
typedef uint32_t program_id;

program_id program_named(text name);
static inline uint32_t program_flags(program_id p) { return p << FLAG_PROGRAM_SHIFT | FLAG_MARKS_USE; }
static inline program_id program_of_flags(uint32_t flags) { return flags >> FLAG_PROGRAM_SHIFT; }
/* Reports whether a worker of this run has started before. Zero names no run. */
bool is_latest_run(const struct segment *s, program_id p, uint64_t run);
void set_latest_run(struct segment *s, program_id p, uint64_t run);

/* default_gauge.c */

static inline program_id claim_program(uint64_t claim) { return (program_id)(claim >> CLAIM_PROGRAM_SHIFT); }
static inline uint64_t claim_with_program(uint64_t claim, program_id p) { return (uint64_t)p << CLAIM_PROGRAM_SHIFT | claim % (1 << CLAIM_PROGRAM_SHIFT); }

/* The extensions of a default gauge's series, as they were at about one moment. */
struct gauge_parts {
	uint64_t claim; /* zero if the series has none */
	struct extension claimed;
	double retired;
	struct default_share { struct extension e; double number; program_id program; } *shares; /* the caller frees these */
	size_t len, capacity;
};

static inline bool is_shared(uint64_t claim) { return (claim & CLAIM_SHARED) != 0; }
struct gauge_parts gauge_parts_of(const struct segment *s, record series);
uint64_t claim_of(const struct segment *s, record series);
/* Returns what the shares add to the base. */
double parts_added(const struct segment *s, const struct gauge_parts *g);
/* Reports whether the series is an info whose workers have all been replaced. */
bool info_ended(const struct segment *s, const struct gauge_parts *g);

/* quantiles.c */

/* A window is so many steps, of which the last is still filling. Both are zero in a summary without quantiles. */
struct window { int64_t step_millis, steps; };

/* A family's quantiles as they were last read. It starts as all zeros. */
struct stored_quantiles {
	struct window window;
	struct extension source;
	bool is_own; /* they equal those that were last given to register_quantiles */
};

/* Checks a summary's quantiles, and gives them as they are stored. With no ranks, encoded stays empty. */
error_code encode_quantiles(const shmetrics_metric_config *config, struct buffer *encoded, shmetrics_error *error);
/* Puts a registration's quantiles in force, unless a later one has stored its own, and reads those in force. */
void register_quantiles(struct segment *s, record family, text encoded, uint64_t stamp, struct stored_quantiles *stored);

/* stored_share.c */

struct stored_shares {
	struct stored_share {
		struct extension e;
		double number;
		uint64_t time; /* zero unless the share is timed */
		bool withdrawn, is_lasting;
		/* The rest is zero unless the share is lasting. */
		bool replaced; /* another share holds this one's value */
		program_id program;
		uint64_t replaces;
	} *items; /* the caller frees these */
	size_t len;
	bool whole; /* otherwise the shares could not be read, and the list is empty */
};

/* Reports whether a share counts, whether or not its worker is alive. */
static inline bool share_lasts(const struct stored_share *s) { return s->is_lasting && !s->withdrawn && !s->replaced; }
struct stored_shares shares_of(const struct segment *s, record series);

/* exemplar.c */

struct exemplar_labels {
	const text *names, *values;
	size_t count;
};

/* Gives an exemplar's cells, and the tag and size of its extension. It returns false if the labels are not fit for a page. */
bool pack_exemplar(struct buffer *cells, size_t bucket, double value, struct exemplar_labels labels, uint64_t *tag, size_t *size);

#pragma GCC visibility pop
#endif
