/*
 * A worker's side of the shared dictionary. Each file here follows the one of the
 * same name in the Go package shm, which has the longer explanations.
 *
 * The caller of every function holds the process's lock.
 */
#ifndef SHMETRICS_SHM_H
#define SHMETRICS_SHM_H

#include "cells.h"
#include "layout.h"

#pragma GCC visibility push(hidden)

/* The options for a file that has to be made. */
struct options {
	int64_t size, max_size;
	uint32_t mode;
	char *owner, *group; /* names or numbers, or NULL */
};

/* Where one attachment goes on searching for a size class, when the lowest run is far from the shared cursor. */
struct next_fit {
	offset at;      /* only moves up, until it reaches the end */
	uint32_t taken; /* blocks since it last started from the bottom */
};

/* One process's attachment to a dictionary. words is NULL while there is none. */
struct segment {
	uint64_t *words;
	offset lent_end;  /* no cells that were given out lie past this */
	void *first_page; /* a second mapping, which grows when the first is cut off */
	void *lock_page;  /* this or the next holds the worker's locks; see liveness.c */
	struct kept_descriptor *kept_descriptor;
	int64_t ceiling; /* the file's length */
	struct layout layout;
	struct hash_key hash_key;
	const char *path;
	struct stat info;
	bool created;    /* by this attachment */
	bool lost_locks; /* this is a copy of an attachment that others took for dead */

	uint64_t self_id;
	int self_slot;
	uint64_t predecessor; /* the id that the slot had before, or zero */

	struct span spare; /* a block that lost the race to be linked, and is still pending */
	struct next_fit next_fits[SIZE_CLASSES];
	struct { int cause; int64_t at; } growth_failure; /* cause is an errno, or zero */
	int64_t no_page_at; /* when a hole last got no page, or zero */
	offset spares_spent; /* how many spare pages this attachment knows to be gone */
};

/* Returns one of three header words whose meaning is the caller's. */
static inline uint64_t *seg_shared_word(const struct segment *s, int i) { return &s->words[H_SHARED + i]; }

/* record.c */

/* A run of heap words that holds a record or an extension. */
struct block {
	offset at;
	uint16_t cells, detail;
	uint64_t incarnation;
};

/* One life of a key. A record that is all zeros is never alive. */
typedef struct block record;

struct records {
	record *items;
	size_t len, capacity;
};

struct spec {
	size_t cells;
	const uint64_t *init; /* the values of init_len cells from init_first on; the rest start at zero */
	size_t init_first, init_len;
	enum priority priority;
	int64_t leave_free;
};

static inline bool record_equal(record a, record b) { return a.at == b.at && a.incarnation == b.incarnation; }
static inline offset words_for(size_t bytes) { return (offset)((bytes + WORD_SIZE - 1) / WORD_SIZE); }
static inline offset record_key_at(record r) { return r.at + BLOCK_CELLS + r.cells; }
static inline uint64_t seg_state(const struct segment *s, struct block b) { return load(&s->words[b.at]); }
static inline bool seg_alive(const struct segment *s, struct block b) { return b.at != 0 && state_is(seg_state(s, b), b.incarnation); }

/* A plain store: the swap that links the block orders it for all who find it there. */
static inline void store_unlinked(uint64_t *word, uint64_t value) { __atomic_store_n(word, value, __ATOMIC_RELAXED); }

struct span record_span(record r);
bool records_append(struct records *list, record r);
uint64_t new_incarnation(void);
bool seg_set_phase(struct segment *s, struct block b, uint64_t from, uint64_t to);
void seg_fill(struct segment *s, struct block b, uint64_t phase, uint64_t link_or_tag, const struct spec *spec);

/* The head of a block, as a walk finds it. */
struct head {
	struct block block;
	uint64_t state;
	offset next;
};

/* These return false for damage. The memory may have been reused, so the caller checks the list's link too. */
bool seg_block_at(const struct segment *s, offset at, struct head *head);
bool seg_record_at(const struct segment *s, offset at, struct head *head);

/* Replaces key with the record's. It returns false if the record is gone. */
bool seg_key(const struct segment *s, record r, struct buffer *key);
/* Returns the key's first word. It means nothing unless the record is alive afterwards. */
uint64_t seg_key_start(const struct segment *s, record r);
bool seg_has_key(const struct segment *s, record r, text key);
error_code seg_read(const struct segment *s, struct block b, size_t from, uint64_t *cells, size_t count);

/* holes.c. A result of type int is an errno, or 0. */

struct header;
struct volume { int64_t total, available; bool suits_holes; /* a tmpfs with pages of 4 KiB */ };

/* The word must have its page, as those for the marks and for the heap's pages do. */
static inline uint64_t *seg_bitmap(const struct segment *s, offset i) { return &s->words[s->layout.bitmap.first + i]; }

static inline bool seg_in_hole(const struct segment *s, offset word)
{
	offset page = word / PAGE_WORDS;
	return (load(seg_bitmap(s, page / 64)) >> page % 64 & 1) != 0;
}

extern const uint64_t word_of_hole;
/* Returns where to load a word of the buckets or the bitmap, which may lie in a hole. */
static inline const uint64_t *seg_table_word(const struct segment *s, offset word) { return seg_in_hole(s, word) ? &word_of_hole : &s->words[word]; }

int reserve_words(int fd, struct span words);
/* Reserves a new file's pages, and marks its holes. */
int give_first_pages(int fd, const struct header *h, struct volume v);
/* Makes a word of the tables writable. It gives ERR_FULL if the file system is. */
error_code seg_fill_hole_at(struct segment *s, offset word, enum priority p);
int seg_fill_holes(struct segment *s, int fd);
/* Makes sure that no write of a worker can fault. A sparse copy has holes with no marks. */
int seg_require_pages(struct segment *s, int fd, int64_t paged_bytes);

/* chain.c */

struct cycle_guard { offset mark; uint32_t steps; };
/* Returns false once a list has led back into itself. */
bool cycle_guard_visit(struct cycle_guard *g, offset at);

static inline offset seg_bucket_at(const struct segment *s, uint32_t bucket) { return s->layout.buckets.first + bucket; }
static inline const uint64_t *seg_bucket(const struct segment *s, uint32_t bucket) { return seg_table_word(s, seg_bucket_at(s, bucket)); }
uint32_t seg_bucket_of(const struct segment *s, text key);
/* The answer means nothing unless the record's memory was not freed meanwhile. */
uint32_t seg_bucket_of_record(const struct segment *s, record r);

typedef bool record_match(const struct segment *s, const struct head *head, const void *wanted);
/* Finds a chain's first record that matches, or the zero record, and the link for which that holds. */
error_code seg_search(const struct segment *s, uint32_t bucket, record_match *match, const void *wanted, record *found, uint64_t *seen);
/* Replaces list with what a chain held at one moment, dead or not. With damage it has the members before that. */
error_code seg_members(const struct segment *s, uint32_t bucket, struct records *list);
void seg_live_members(const struct segment *s, uint32_t bucket, struct records *list);

/* dictionary.c */

error_code seg_lookup(const struct segment *s, text key, record *r);
error_code seg_insert(struct segment *s, text key, const struct spec *spec, record *r, bool *created);
/* Makes a record's cells writable again. It returns false if the record is gone. */
bool seg_touch(struct segment *s, record r);
/* Reports whether this call was the one to delete the record. */
bool seg_delete(struct segment *s, record r);
typedef bool record_test(void *context, record r);
/* Marks a record idle, and deletes it if is_due says yes and the mark is still there. See DeleteIf in Go. */
bool seg_delete_if(struct segment *s, record r, record_test *is_due, void *context);
/* Touches the records that a sweeper is about to expire, if their keys start with this word. */
void seg_cancel_expiry(struct segment *s, uint64_t key_start);
/* Returns the time in Unix microseconds, raised if need be above after and every stamp given before. */
uint64_t seg_stamp(struct segment *s, uint64_t after);

/* extension.c */

struct extension {
	struct block block;
	uint64_t tag;
};

struct extensions {
	struct extension *items;
	size_t len, capacity;
};

static inline uint8_t extension_kind(struct extension e) { return (uint8_t)e.block.detail; }
struct span extension_span(struct extension e);
bool seg_extended(const struct segment *s, record r);
/* Replaces list with the record's extensions, newest first. The caller checks that the record was not freed meanwhile. */
error_code seg_list_extensions(const struct segment *s, record r, struct extensions *list, uint64_t *seen);
/* Likewise, but leaves the list empty unless the record is alive. */
error_code seg_extensions(const struct segment *s, record r, struct extensions *list);
/* Finds the matching extension, or the zero one, and the link for which that holds. */
error_code seg_find_extension(const struct segment *s, record r, uint8_t kind, uint64_t tag, struct extension *e, uint64_t *seen);
error_code seg_extend(struct segment *s, record r, uint8_t kind, uint64_t tag, const struct spec *spec, struct extension *e, bool *created);

/* cells.c */

struct cells seg_cells(struct segment *s, record r);
struct cells seg_extension_cells(struct segment *s, record r, struct extension e);
/* These stop being writable once the record's extensions change. */
struct cells seg_cells_until_extended(struct segment *s, record r);
/* These are writable only while the first cell of an extension holds value. */
struct cells seg_cells_while(struct segment *s, record r, struct extension e, uint64_t value);
/* Writing these needs no touch, and so leaves an idle mark. */
struct cells seg_cells_even_if_idle(struct segment *s, struct extension e);
/* Is cells_load_checked, but clears an idle mark. It returns false if the record or the extension is gone. */
bool seg_load_to_write(struct segment *s, record r, const struct cells *c, size_t i, uint64_t *old);
/* Reports whether cells lie in this attachment's mapping. */
bool seg_holds_cells(const struct segment *s, const struct cells *c);
/* Returns the record of cells that lie there, or the zero record if it is gone. */
record seg_record_of_cells(const struct segment *s, const struct cells *c);

/* ring.c */

struct counts { uint64_t keys, deletes; };
struct counts seg_counts(const struct segment *s);
/* Returns false if change n has not been made, or the ring has forgotten it. */
bool seg_change(const struct segment *s, uint64_t n, uint32_t *bucket, bool *deleted);
void seg_publish(struct segment *s, record r, uint32_t bucket);
/* Returns delete_count after the deletion. */
uint64_t seg_log_deletion(struct segment *s, uint32_t bucket);

/* alloc.c */

/* Takes the part of a span that lies in one word of the bitmap. It returns false once the span is empty. */
bool next_mask(struct span *rest, offset *word, uint64_t *mask);

struct size_class { int number; offset words; };
struct size_class class_of(offset words);

/* The block stays in this worker's slot as its pending allocation until seg_clear_pending_alloc. */
error_code seg_allocate(struct segment *s, offset words, const struct spec *spec, struct span *run);
void seg_clear_pending_alloc(struct segment *s);
/* Sets a run's bits. If another worker takes some first, those set so far are a leak for the sweeper to free. */
bool seg_claim(struct segment *s, struct span run);
void seg_usage(const struct segment *s, int64_t *used, int64_t *available);

/* A cursor is generation<<32 | place. No free run of its size class starts before the place. */
static inline offset cursor_place(uint64_t cursor) { return (offset)cursor; }
static inline uint64_t cursor_moved(uint64_t cursor, offset to) { return cursor >> 32 << 32 | to; }
static inline uint64_t cursor_rewound(uint64_t cursor, offset to) { return cursor_moved(cursor + (UINT64_C(1) << 32), MIN(cursor_place(cursor), to)); }

/* search.c */

/* Claims a run that ends at or before limit. Unless thorough, it may give up early, since growing the heap is cheaper than searching it. */
enum search_result seg_take_run(struct segment *s, offset words, offset limit, bool thorough, struct span *run);
/* Returns a free span together with the free words on both sides of it. It looks no further than the largest block is long. */
struct span seg_free_run_around(const struct segment *s, struct span sp);
/* The steps of all searches so far. Only a build with failpoints has it. */
extern uint64_t search_steps;

/* reclaim.c and free.c */

/* Frees some deleted records, if nobody else is sweeping. It reports whether it freed any. */
bool seg_reclaim(struct segment *s);

/* The holder of the sweep lock, who alone unlinks and frees. */
struct freer {
	struct segment *seg;
	int lock_fd;
	bool predecessor_died;
	offset lowest[SIZE_CLASSES]; /* the lowest new free run whose largest block is of each class, or zero */
	struct records chain;
	struct extensions extensions;
};

/* Takes the sweep lock, or returns false. */
bool freer_begin(struct freer *f, struct segment *s);
void freer_end(struct freer *f);
/* Frees the dead records of f->chain, and returns how many. */
size_t freer_free_dead(struct freer *f, uint32_t bucket);

/* header.c */

struct header { uint64_t words[H_ROOM + 1]; };

struct layout layout_of(int64_t size);
error_code round_size(int64_t size, int64_t *rounded, shmetrics_error *error);
struct header new_header(int64_t size);
int64_t header_paged_bytes(const struct header *h);
error_code read_header(int fd, struct header *h, shmetrics_error *error);
uint64_t boot_id(void);

/* growth.c, size.c and plan.c */

offset layout_paged_end(const struct layout *l, uint64_t word);
offset layout_room_end(const struct layout *l, int64_t size);
offset next_paged_end(const struct layout *l, offset end, int64_t size);
static inline offset seg_paged_end(const struct segment *s) { return layout_paged_end(&s->layout, load(&s->words[H_PAGED])); }
int64_t seg_size(const struct segment *s);
bool seg_readable(const struct segment *s, struct span sp);
/* Keeps the outcome of a try to take more memory: an errno, or 0. */
void seg_note_growth(struct segment *s, int cause);
bool seg_grow(struct segment *s, offset seen_end);
void seg_raise_size(struct segment *s, int64_t size);
/* Returns the size that the file system has room for at the moment. */
int64_t seg_obtainable(const struct segment *s);
error_code options_sizes(const struct options *o, int64_t *size, int64_t *ceiling, shmetrics_error *error);
error_code plan_file(const struct options *o, struct volume v, struct header *h, shmetrics_error *error);

/* store.c */

static inline int64_t helper_version_lock(uint64_t version) { return (1 << 19) + (int64_t)(version % (1 << 19)); }

/* Opens the segment's file again, or returns -1 if that cannot be done any more. */
int seg_reopen(const struct segment *s);
/* Gives a word its page, or returns false where a write would be SIGBUS. It needs no descriptor. */
bool make_writable(uint64_t *word);
/* Returns 1 with the lock, 0 if another has it, and -1 with errno. */
int try_lock(int fd, int64_t lock);
/* Ends a descriptor's locks and closes it. */
void unlock_and_close(int fd);
/* Says yes when in doubt: taking memory from a live worker is the worse mistake. */
bool locked(int fd, int64_t lock);
/* Returns an errno, or zero. */
int reserve(int fd, int64_t from, int64_t to);
struct volume volume_of(int fd);
bool seg_replaced(const struct segment *s);
bool seg_truncated(const struct segment *s);

/* liveness.c */

/* Makes holder's locks outlast its closing. */
error_code seg_keep_locks(struct segment *s, int holder, shmetrics_error *error);
/* Reports whether the host has closed the descriptor that kept them. Others then take the worker for dead. */
bool seg_lost_locks(const struct segment *s);
void seg_end_locks(struct segment *s);
void seg_leave_locks_to_parent(struct segment *s);

/* copy.c */

/* Makes a segment that can only be read, and has no records yet. seg_close ends it. */
bool seg_begin_copy(struct segment *copy, const struct segment *s);
/* Copies a record with its extensions. */
void seg_copy_record(struct segment *copy, const struct segment *s, record r);

/* mapping.c */

error_code seg_map(struct segment *s, int fd, shmetrics_error *error);
/*
 * Cuts off this process's writers, and keeps the locks. Until seg_close, s can only be read, and only if it
 * still has words. This and the next two return false if no mapping could take the place of the writers'.
 */
bool seg_freeze(struct segment *s);
bool seg_close(struct segment *s);
/* Closes a child's copy of its parent's attachment. */
bool seg_close_inherited(struct segment *s);

/* worker.c */

static inline uint64_t *seg_slot(const struct segment *s, int i) { return &s->words[s->layout.slots.first + (size_t)i * SLOT_WORDS]; }
/* Takes an id and a slot, whose locks holder then has. */
error_code seg_join(struct segment *s, int holder, shmetrics_error *error);
void seg_set_flags(struct segment *s, uint32_t flags);
static inline uint32_t seg_flags(const struct segment *s, int slot) { return (uint32_t)(load(&seg_slot(s, slot)[SLOT_PID]) >> 32); }
/* Returns a number that changes whenever a worker takes a slot or sets its flags. */
uint64_t seg_slots_digest(const struct segment *s);
bool worker_alive(int fd, uint64_t id);
int seg_slots_used(const struct segment *s);
/* Reports whether another worker is alive that is not an operator's command. */
bool seg_in_use(const struct segment *s);
/* Reports whether a slot has a live worker with one of these flags. */
bool seg_slot_alive_with(const struct segment *s, int fd, int slot, uint32_t flags);
bool seg_worker_alive(const struct segment *s, uint64_t id);
typedef bool worker_match(int slot, uint32_t flags, const void *wanted);
/* Reports whether another worker is alive that matches. */
bool seg_any_worker(const struct segment *s, worker_match *match, const void *wanted);

/* owner.c */

error_code set_ownership(int fd, const struct options *o, shmetrics_error *error);
/* Refuses a file that a stranger may have left in a public folder. */
error_code require_known_owner(const char *path, const struct stat *file, const struct options *o, shmetrics_error *error);

/* create.c and draft.c */

error_code create_file(const char *path, const struct options *o, bool *created, shmetrics_error *error);

/* A segment's file before it gets its name. */
struct draft {
	int fd;
	char temporary_name[PATH_BYTES]; /* empty if the file has no name at all */
};

error_code new_draft(const char *path, struct draft *d, shmetrics_error *error);
/* Gives the file a name, unless that is taken. */
error_code draft_link_to(const struct draft *d, const char *path, bool *linked, shmetrics_error *error);
void draft_discard(struct draft *d);

/* file.c */

/* What the opener does about a file from an earlier boot. */
struct after_reboot {
	/* Has the file adopted or set aside. It returns false, and says why, if it could not have it checked. */
	bool (*check)(void *context, shmetrics_error *cause);
	/* Hears that this process has then renamed the file. */
	void (*report_unchecked)(void *context, const char *new_path, const char *cause);
	void *context;
};

/* Attaches as a worker. path is absolute, and must outlive the attachment. ERR_FULL means no room for a new file. */
error_code seg_open(struct segment *s, const char *path, const struct options *o, struct after_reboot reboot, shmetrics_error *error);
int open_existing(const char *path);

#pragma GCC visibility pop
#endif
