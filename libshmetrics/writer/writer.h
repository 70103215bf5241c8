/*
 * A worker's side of a segment. Each file here follows the one of the same name in
 * the Go package internal/writer, which has the longer explanations.
 *
 * The caller of every function holds the process's lock. Only api/update.c works without it.
 */
#ifndef SHMETRICS_WRITER_H
#define SHMETRICS_WRITER_H

#include "../helper/helper.h"
#include "../schema/schema.h"

#pragma GCC visibility push(hidden)

/* record_set.c */

/* A set of records that forgets its deleted ones whenever it has doubled. It starts as all zeros. */
struct record_set {
	record *entries; /* all zeros in an empty place */
	size_t len, capacity;
};

bool set_has(const struct record_set *set, record r);
/* Returns false if there is no memory. */
bool set_add(struct record_set *set, const struct segment *s, record r);
bool set_prune(struct record_set *set, const struct segment *s);
void set_free(struct record_set *set);

/* lists.c */

typedef void record_visit(void *context, record r);
void visit_buckets(const struct segment *s, uint32_t first, uint32_t end, record_visit *visit, void *context);
/* Visits at least the live records that were added to these buckets since change *next, and moves that on. */
void follow_additions(const struct segment *s, uint64_t *next, uint32_t first, uint32_t end, record_visit *visit, void *context);

/* The series of the families that a worker has listed. It starts as all zeros. */
struct series_lists {
	uint64_t next_change;
	struct series_list { family_id id; struct record_set records; } *by_id; /* sorted */
	size_t len, capacity;
};

void series_lists_free(struct series_lists *all);
/* Orders families' ids, or structs that start with one. */
int compare_ids(const void *a, const void *b);

/* worker.c */

/* Finds the families of a segment that differ only in the order of their labels. */
struct order_index {
	uint64_t next_change;
	struct record_set seen;
	struct order_entry { uint64_t unordered_id; record record; } *entries; /* a hash table; all zeros in an empty place */
	size_t len, capacity;
};

struct log_line {
	struct log_line *next;
	shmetrics_log log;
	void *context;
	int level;
	shmetrics_error message;
};

struct reporter {
	shmetrics_log log;
	void *context;
	bool keep_log, return_refusals;
	struct log_line *kept;
	struct series *errors; /* NULL if there was no room for it */
	int64_t last_refusal[REASONS], last_warning;
};

/* Who a worker is. */
struct identity {
	program_id program;
	uint64_t run; /* zero if the program does not name its runs */
};

/* What a worker remembers while it has no segment. */
struct detached {
	uint64_t dropped; /* updates */
	struct waiting_update *waiting;
	size_t waiting_count;
	struct segment left; /* a private copy of its gauges in the last file, if it has words */
};

/* One worker. It lasts as long as the process. */
struct worker {
	struct worker *next;
	char *path, *error_metric;
	struct options create; /* for a file that has to be made again */
	struct identity identity;
	struct hash_key key_seed; /* for key_hash; it stays the same after a fork */
	struct segment seg;
	uint64_t attachment; /* rises whenever seg is another; what was found in an earlier one is void */
	bool closed;
	bool is_separate; /* no later open returns it */
	struct detached detached;
	shmetrics_error failure; /* why the file could last not be opened */
	struct order_index orders;
	struct series_lists lists;
	record marks; /* see take_over_marks */
	struct family *families;
	struct { struct family **chains; size_t len, capacity; } names; /* a hash table of the families */
	struct family *in_turn;   /* the next that the duties visit */
	uint64_t kept_attachment; /* the last in which the duties have visited all */
	uint64_t ancestor;        /* the id of the worker that has the families which this forked child has yet to visit, or 0 */
	struct reporter report;
	struct helper helper;
	bool found_no_room;
	int64_t sweep_interval, opened, last_helper_try; /* in microseconds */
};

extern struct worker *workers;

static inline bool is_current(const struct worker *w, uint64_t attachment) { return w->seg.words && attachment == w->attachment; }

/* The cells are by their numbers in a family's record. The stamp's is zero until ensure_record has taken one. */
struct settings {
	uint64_t cells[SETTING_CELLS];
	uint64_t bound_spelling;
	struct buffer help;
	struct buffer quantiles; /* from encode_quantiles */
};

/*
 * Attaches to the file at the path. The old attachment, if any, is left to the caller in old.
 * on_restart is NULL unless this is the process's first attachment.
 */
error_code worker_attach(struct worker *w, const int *on_restart, struct segment *old);
/* Takes over d and settings. */
error_code worker_register(struct worker *w, struct definition *d, struct settings *settings, int replace, struct family **f, shmetrics_error *error);

/* names.c */

/* Returns a chain, linked by next_namesake, that has every family which may share a name with one of this name. */
struct family *namesakes(const struct worker *w, text name);
/* Returns false if there is no memory. */
bool make_room_for_name(struct worker *w);
/* Adds a family to its worker, which must have room for the name. */
void add_family(struct family *f);

/* enter.c */

/* A test that decides the order of all writes turns this off, and calls shmetrics_keep_up itself. */
extern bool duties_in_calls;

/* Takes the process's lock. It first joins after a fork, and does the duties once a second. */
void enter(void);
/* Releases the lock, logs, and puts back the errno that enter found. */
void leave(void);

/* move.c, keepup.c and sweeping.c */

/* These return false if the file at the path cannot be opened. */
bool follow_file(struct worker *w);
bool keep_up(struct worker *w);
/* The part of keep_up that puts back what the families need: all of them after a move, and otherwise a few. */
void keep_families_alive(struct worker *w);
/* Frees what earlier workers have left, if nobody else does. */
void sweep_at_start(struct worker *w);
void sweep_if_due(struct worker *w);

/* report.c */

void report(struct worker *w, int level, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* Logs a failure of the duties, now and then. */
void report_warning(struct worker *w, int level, const char *what, const char *cause);
/* Logs that an attachment has ended, and its handles could not be cut off. */
void report_stale_handles(struct worker *w);
void report_size(struct worker *w);
void report_refusal(struct family *f, enum reason why);
/* Adds one to the error counter, unless f is that counter's own family. */
void count_error(struct worker *w, const struct family *f);
const char *reason_name(enum reason why);
/* Logs the lines that wait in a worker that could not be opened, since its host cannot take them. */
void give_up_kept_lines(struct worker *w);
struct log_line *take_pending_lines(void);
void deliver_lines(struct log_line *lines);

/* program.c and restart.c */

/* Fills in an empty name and a run of zero from the command lines of this process and its parent. */
struct identity identify(text program_name, uint64_t run);
/* Removes what the program's earlier runs left, if this is a restart. The worker must not have started yet. */
void clear_if_restart(struct segment *s, struct identity who, int what);
/* Makes an attachment a running worker. */
void start(struct segment *s, struct identity who);

/* holding.c */

/* What a worker remembers of its writes to one gauge series. It outlives the series' record. */
struct holding {
	uint64_t net;   /* a float: the worker's net steps since its last set; any thread changes it without the lock */
	uint64_t base;  /* a float: the value of that set; likewise */
	bool has_steps; /* the worker has added to the series, and not only set it */
	bool has_lost;  /* a deletion may have taken some of the net steps, so steps take the lock */
	bool is_level;  /* the worker has taken away more than it had added, and has marked the family so */
	bool has_written; /* the worker has updated the series in its present life */
	bool is_moving; /* the series is about to be carried to a new file */
	double kept;    /* the part of the net steps that the series has, while has_lost */
	uint64_t key;
	uint32_t handles;    /* that point to it; a release lowers this without the lock */
	uint64_t attachment; /* zero if the worker has written no record since its last loss */
	record record;
	struct waiting_update *waiting; /* while the worker has no segment */
};

/* A hash table of a worker's holdings in one family. It starts as all zeros. */
struct holdings {
	struct holding **by_key;
	size_t len, capacity;
};

static inline double holding_net(const struct holding *h) { return float_from_bits(load(&h->net)); }

static inline void holding_note(struct holding *h, double step)
{
	for (uint64_t old = load(&h->net); !compare_and_swap(&h->net, old, float_plus(old, step));)
		old = load(&h->net);
}

uint64_t key_hash(const struct family *f, text values);
/* These return NULL if there is none, or no memory. */
struct holding *find_holding(const struct family *f, uint64_t key);
struct holding *add_holding(struct family *f, uint64_t key);
bool holding_alive(const struct worker *w, const struct holding *h);
/* Notes that the series has none of the worker's steps any more. */
void holding_lose(struct holding *h);
/* Makes a record the one that the worker writes. */
void holding_enter(struct holding *h, uint64_t attachment, record r);
/* Returns the part of a step that reaches the series. The rest takes back steps that a deletion has taken already. */
double unpaired(const struct family *f, const struct holding *h, double step);
/* Tells all workers that the family's steps are no pairs, if this step shows that. */
void mark_if_level(struct family *f, struct holding *h, double step);
/* Notes a step of which only a part has reached the series. */
void holding_note_locked(struct holding *h, double step, double part);
void holding_note_set(struct holding *h, double value);
/* Forgets all that was written. */
void holding_clear(struct holding *h);
/* Adds a step, and takes what is only a rounding error for zero. NaN too, which no later step could cancel. */
double plus_without_remainder(double total, double step);

/* gauge_overflow.c */

/* What this worker has added to a gauge's overflow series on behalf of each series that had no room. */
struct overflowed_steps {
	struct step { uint64_t hash; double total; } *by_key; /* a hash table; a total of zero is an empty place */
	size_t len, capacity;
	double untracked;   /* the total of the steps that by_key had no place for */
	enum reason reason; /* why a step last found no room */
	double unwritten;   /* what the overflow series lacks, since even that had no room */
	record record;      /* of the overflow series that holds the steps */
};

double steps_of(const struct family *f, text values);
void steps_forget(struct overflowed_steps *o);
/* If the overflow series is gone from this segment, tells each series' holding that its steps went with it. */
void notice_deleted_overflow(struct family *f, const struct segment *s);
/* Does that whatever has become of the overflow series. */
void lose_overflowed_steps(struct family *f);
void add_to_overflow(struct family *f, text values, double step);
void flush_overflowed_steps(struct family *f);
/* Takes a series' steps out of the overflow series. */
void withdraw_overflowed_steps(struct family *f, text values);

/* buckets.c */

/* A zone is a quarter of a power of two. The table first has the lowest bucket of each; its two ends stand for all the zones beyond. */
struct bucket_index {
	uint16_t *first; /* by the step from lowest_zone; it lies behind the bounds */
	int64_t lowest_zone, last_step;
	size_t bound_count;
	double bounds[]; /* and then +Inf */
};

static inline int64_t zone_of(double value) { return (int64_t)float_bits(value) >> ZONE_SHIFT; }

/* Returns one block to free, or NULL if there is no memory. */
struct bucket_index *new_bucket_index(const struct definition *d);

/* Returns the first bucket whose bound is at least value. */
static inline size_t search_buckets(const struct bucket_index *x, double value)
{
	size_t first = 0;
	for (size_t n = x->bound_count + 1; n > 1; n -= n / 2)
		first += x->bounds[first + n / 2 - 1] < value ? n / 2 : 0;
	return first;
}

/* As search_buckets, for a value that is not NaN. It needs no lock, and searches only if the zone has several bounds. */
static inline size_t bucket_of(const struct bucket_index *x, double value)
{
	int64_t step = MAX(zone_of(value) - x->lowest_zone, 0);
	size_t i = x->first[MIN(step, x->last_step)];
	i += x->bounds[i] < value;
	return __builtin_expect(x->bounds[i] < value, false) ? search_buckets(x, value) : i;
}

/* family.c */

/* What a worker remembers of its own writes to a gauge family. */
struct gauge_state {
	bool is_default; /* the family is a default gauge, and no plain shared one */
	bool has_deleted; /* this worker has deleted series of the family */
	int named_mode;   /* as in shmetrics.h, which has more modes than a definition */
	struct holdings holdings;
	struct overflowed_steps overflowed;
};

/* Translates between the order in which a worker declared a family's labels, and the segment's. */
struct label_order {
	family_id stored_id;
	uint8_t *declared; /* for each stored label, its index among the declared ones; NULL if the orders are the same */
};

struct family {
	struct definition definition; /* with the labels in the order that this worker declared */
	struct family *next, *next_namesake;
	struct worker *worker;
	struct bucket_index *buckets;
	int64_t step_millis; /* of the window in force, or zero; any thread reads it without the lock */
	struct stored_quantiles quantiles;
	struct settings settings;
	struct series *overflow;
	struct gauge_state *gauge; /* shared by a worker's families that differ only in the order of labels */
	struct gauge_state own_gauge;

	/* The family's record in one attachment. */
	uint64_t attachment;
	record record;
	struct label_order order;
	struct limit_ref limit;
	struct extension help; /* the latest when the settings were last written */
	bool help_pending;     /* the help found no room, so the old one stays for now */
	uint64_t next_unreported; /* the first change that append_added_values has not read */
	bool is_replaced; /* by a later registration of this worker */
	bool labels_vary; /* this worker has a family that differs only in its labels */
	family_id logged_hidden_by; /* CELL_HIDDEN_BY, once log_conflict has dealt with it */
};

static inline struct segment *segment_of(const struct family *f) { return &f->worker->seg; }

error_code ensure_record(struct family *f);
/* Clears the record's idle mark, or puts the record back if it is gone. */
error_code live_record(struct family *f);
void keep_alive(struct family *f);
/* Tells the log, once, that a later definition hides the family. */
void log_conflict(struct family *f);
/* Counts an update that did not reach its own series. It returns why, or DETACHED. */
enum reason refuse(struct family *f, enum reason why);
/* Returns the family's records, of which some may be dead, or NULL if there is no memory. The next call may move them. */
struct record_set *list_series(const struct family *f);

/* order.c */

/* Gives f's record, and its definition with the labels in the order that the segment uses. agreed starts as all zeros. */
error_code insert_in_agreed_order(struct family *f, struct definition *agreed, record *r);
bool new_label_order(const struct definition *declared, const struct definition *stored, struct label_order *order);
void append_stored_key(struct buffer *key, const struct family *f, text values);
void append_declared_values(struct buffer *b, struct label_order order, size_t label_count, text stored_values);
void order_index_free(struct order_index *x);

/* series.c */

/* A handle: label values, and the record that they were last bound to. It binds again whenever that is gone. */
struct series {
	struct family *family;
	uint64_t attachment;
	record record;
	struct cells target; /* the record's own cells, a stripe, or this worker's share */
	enum reason refusal; /* why it can never be bound */
	uint8_t gauge_access;    /* which update of a gauge may write the target without the lock */
	struct holding *holding; /* of a gauge, from its first update on */
	struct chunk_cache *chunks; /* of a summary with quantiles, from its first observation on */
	bool exempt_from_limit, has_lost;
	uint8_t stripe; /* one more than the stripe's tag; zero if the target is no stripe */
	uint32_t misses; /* lost swaps; any thread changes it without the lock */
	int64_t since;   /* when the count of misses began */
	pthread_t last_loser; /* if has_lost, the only thread that has lost swaps on a stripe, or zero */
	size_t values_len;
	char values[]; /* a text list in the declared order */
};

/* The next value of a cell. */
typedef uint64_t cell_change(uint64_t old, double operand);
static inline uint64_t plus_one(uint64_t count, double unused) { return (void)unused, count + 1; }
static inline uint64_t replace(uint64_t unused, double value) { return (void)unused, float_bits(value); }

static inline text series_values(const struct series *s) { return (text){s->values, s->values_len}; }
static inline bool series_current(const struct series *s) { return is_current(s->family->worker, s->attachment); }

/* Returns an unbound handle, or NULL if there is no memory. */
struct series *new_series(struct family *f, text values);
void free_series(struct series *s);
enum reason rebind(struct series *s);
void revive(struct series *s);
/* Makes a later write of one update. If the record is gone, the first write went with it, and this one is dropped too. */
void finish_in_record(struct segment *s, record r, size_t cell, cell_change *change, double operand);
/* Stores a word in an extension's cell, unless that is gone. */
void finish_in_extension(struct segment *s, record r, struct extension e, size_t cell, uint64_t word);
/* Puts an overflow series on the page. */
void mark_written(struct series *s);
bool is_written(const struct series *s);
/* These return why the update did not reach its own series, which they have counted. */
enum reason add_count(struct series *s, double step);
enum reason observe(struct series *s, double value);
enum reason add_observations(struct series *s, size_t bucket, uint32_t count, double sum);
enum reason set_exemplar(struct series *s, double value, struct exemplar_labels labels);

/* window.c */

/* Stores the registration's quantiles if they are the latest, and takes up those in force. */
void follow_quantiles(struct family *f);
/* These make the last write of an observation in a summary with quantiles. The first needs no lock, and returns false if the second is needed. */
bool count_in_known_chunk(const struct series *s, double value);
/* Returns false if there was no room, which it has marked for readers and not counted. */
bool count_in_window(struct series *s, double value);
/* Is for observations whose values are unknown. Quantiles of the others alone would be biased. */
void leave_out_of_window(struct series *s);
/* Is for a handle that gets another record. */
void forget_chunks(struct series *s);

/* create.c */

enum reason series_record(struct series *s, record *r);

/* room.c */

/* Counts one more series, unless the family is at its limit. */
bool count_new_series(struct family *f, bool exempt_from_limit);
int32_t lower_series_count(struct segment *s, record family);
void count_deleted_series(struct segment *s, record family);
void add_to_cell(struct segment *s, record family, size_t cell, uint64_t n);
int64_t room_for_others(const struct family *f);
error_code extend(struct series *s, uint8_t kind, uint64_t tag, struct spec spec, enum need need, struct extension *e, bool *created);

/* stripe.c */

struct extensions stripes_of(const struct series *s);
void choose_stripe(struct series *s, uint8_t old_stripe);
/* Hears of CONTENDED_MISSES lost swaps, and leaves the target if they came fast. */
void note_lost_swaps(struct series *s);
void switch_stripe(struct series *s);

/* gauge.c, gauge_overflow.c and gauge_carry.c */

struct gauge_update {
	double value;
	bool is_set;
	bool is_carried; /* the step comes from a replaced file, and the holding has noted it already */
};

/* Applies an update to the series, or else to the overflow series. It counts no refusal. */
enum reason write_gauge(struct series *s, struct gauge_update u);
enum reason write_own_gauge(struct series *s, struct gauge_update u);
/* Binds a handle to a live record, and to the worker's holding in it. */
enum reason enter_record(struct series *s);
/* Returns false, having changed nothing, if the cell is not writable. */
bool change_cell(const struct cells *c, size_t i, cell_change *change, double operand);
/* Makes a step that its own series has no room for. earlier is what the overflow series has for it already. */
void overflow_step(struct series *s, struct gauge_update u, double earlier);
/* Copies the gauges that this worker has written from a replaced file. f's order is still that file's. */
void carry_gauges(struct family *f, const struct segment *old);

/* gauge_share.c and gauge_default.c. In these, ERR_GONE means that the update must be made again. */

/* Finds or adds a share or a claim, which starts with these cells. */
error_code extend_gauge(struct series *s, uint8_t kind, uint64_t tag, const uint64_t *cells, size_t count, struct extension *e, bool *created);
/* Gives the cells of this worker's share. A new share starts with first, so that no scrape takes a passing zero for the minimum. */
error_code find_share(struct series *s, uint8_t kind, uint64_t first, struct cells *cells, bool *created);
/* Sets this worker's share of a live gauge. cells stay zero if every set needs this call. */
error_code set_share(struct series *s, double value, struct cells *cells);
/* Replaces the time of this worker's timed share. */
void set_share_time(struct series *s, uint64_t time);
void withdraw(struct family *f, text values);
void withdraw_stored_share(struct segment *seg, const struct stored_share *share);
bool has_lasting_shares(const struct family *f);
/* Ends what the worker had written under its id in old, which has the same lineage. own is that share's value. */
void take_back_lasting_share(struct series *s, const struct segment *old, double own);

/* A series' base, writable for as long as its claim stays as it is. */
struct claimed_base {
	struct cells cells;
	uint64_t claim; /* zero if the series has none */
};

void choose_mode(struct family *f, int named_mode);
/* Makes this worker's program the series' last writer, and sets flags in its claim. */
error_code claim(struct series *s, uint64_t flags, struct claimed_base *base);
/* Forgets a parent's gauges, but gives the child a share in the infos that the parent wrote, so that they outlive the parent. */
void inherit_gauges(struct worker *w, uint64_t parents_attachment, bool is_same_file);
/* Makes the page show value. */
error_code set_base(struct series *s, double value, struct claimed_base *base);
/* Points a handle at the cell that takes this worker's steps. A share that it creates has the step applied already. */
error_code bind_default_steps(struct series *s, double step, bool *applied);

/* detached.c */

/* Keeps a gauge's update until the worker has a segment. It returns false if it cannot. */
bool keep_for_later(const struct series *s, struct gauge_update update);
/* Makes the updates that have waited, and counts those that were dropped. */
void catch_up(struct worker *w);
void forget_detached(struct worker *w);

/* delete.c */

/* Is seg_delete_if for a series or a family. */
bool delete_if(struct segment *s, record r, record_test *is_due, void *context);
void delete_series(struct family *f, text values);
/* wanted has a value for each declared label, with NULL data for any. NULL matches all. */
size_t delete_matching(struct family *f, const text *wanted);
void reset_overflow(struct family *f);
void reset_all(struct worker *w);

/* take_back.c */

/* The arguments of shmetrics_take_back. */
struct own_counts {
	double value;
	const uint32_t *buckets;
	size_t bucket_count;
};

/* Reports whether the series is now without these counts. */
bool take_back(struct series *s, struct own_counts own);

/* read.c */

/* These report whether a page would show the series. */
bool read_record(const struct family *f, record r, shmetrics_value *v);
bool read_series(struct family *f, text values, shmetrics_value *value);
/* Appends each series' values in the declared order, and returns how many series. */
size_t append_all_values(struct family *f, struct buffer *b);
/* Likewise, for at least the series that were added since the last call. */
size_t append_added_values(struct family *f, struct buffer *b);

#pragma GCC visibility pop
#endif
