/* What Go's runtime and standard library give the Go writer. */
#ifndef SHMETRICS_BASE_H
#define SHMETRICS_BASE_H

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "../shmetrics.h"
#include "constants.h"

#pragma GCC visibility push(hidden)

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* A failpoint marks a gap between two writes, where a test can kill or stop the process. */
#ifdef SHMETRICS_FAILPOINTS
void failpoint_here(const char *name); /* the test program defines it */
#define FAILPOINT(name) failpoint_here(name)
#else
#define FAILPOINT(name) ((void)0)
#endif

/* Sequentially consistent, as in Go: on arm64 a weaker load of a cell could follow those of its watches. */
static inline uint64_t load(const uint64_t *word) { return __atomic_load_n(word, __ATOMIC_SEQ_CST); }
static inline void store(uint64_t *word, uint64_t value) { __atomic_store_n(word, value, __ATOMIC_SEQ_CST); }

static inline bool compare_and_swap(uint64_t *word, uint64_t old, uint64_t next)
{
	return __atomic_compare_exchange_n(word, &old, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static inline double float_from_bits(uint64_t bits)
{
	double value;
	memcpy(&value, &bits, sizeof value);
	return value;
}

static inline uint64_t float_bits(double value)
{
	uint64_t bits;
	memcpy(&bits, &value, sizeof bits);
	return bits;
}

/* error.c */

/* Puts the host's errno back at the end of the block. Between enter and leave that needs no help. */
#define KEEP_ERRNO const int hosts_errno __attribute__((cleanup(restore_errno), unused)) = errno
static inline void restore_errno(const int *saved) { errno = *saved; }

typedef enum {
	ERR_NONE,
	ERR_GONE,
	ERR_FULL,
	ERR_CORRUPT,
	ERR_CLOSED,
	ERR_NOT_EXIST,
	ERR_PATH_CHANGED,
	ERR_NO_MEMORY,
	ERR_OTHER /* a shmetrics_error says what */
} error_code;

const char *error_text(error_code err);
/* These write an error, which may be NULL, and return ERR_OTHER. fail_errno adds errno's text. */
error_code fail(shmetrics_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
error_code fail_errno(shmetrics_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Puts a context and a colon before an error. */
error_code wrap(shmetrics_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* text.c */

typedef shmetrics_text text;

static inline text text_of(const char *string) { return (text){string, strlen(string)}; }
static inline text text_after(text t, size_t n) { return (text){t.data + n, t.len - n}; }

static inline bool has_prefix(text t, text prefix)
{
	return t.len >= prefix.len && (prefix.len == 0 || memcmp(t.data, prefix.data, prefix.len) == 0);
}

static inline bool text_equal(text a, text b) { return a.len == b.len && has_prefix(a, b); }

static inline bool has_suffix(text t, text suffix) { return t.len >= suffix.len && text_equal(text_after(t, t.len - suffix.len), suffix); }

/* Returns a copy that ends with NUL, or NULL if there is no memory. */
char *text_copy(text t);

/* A user's text in quotes, cut short and escaped so that it stays one line of a log. */
struct quoted { char text[160]; };
struct quoted quote(text t);

/* A buffer grows as needed, and starts as all zeros. Once it lacks memory it takes nothing more. */
struct buffer {
	char *data;
	size_t len, capacity;
	bool failed;
};

bool buffer_append(struct buffer *b, const void *data, size_t len);
static inline bool buffer_append_text(struct buffer *b, text t) { return buffer_append(b, t.data, t.len); }
static inline text buffer_text(const struct buffer *b) { return (text){b->data ? b->data : "", b->len}; }
void buffer_free(struct buffer *b);

/* Returns items with room for one more than len, or NULL if there is no memory. */
void *make_room(void *items, size_t len, size_t *capacity, size_t item_size);

/* variable.c */

text trimmed(text t);
/* Returns an environment variable without surrounding space and quotes. It is empty if that is not set. */
text variable(const char *name);

/* hash.c */

struct hash_key { uint64_t k0, k1; };
uint64_t hash_sum(struct hash_key key, text bytes);

/* Returns the first eight bytes of a text, padded with zeros. */
static inline uint64_t first_word(text bytes)
{
	uint64_t word = 0;
	if (bytes.len >= sizeof word) {
		memcpy(&word, bytes.data, sizeof word);
		return word;
	}
	for (size_t i = 0; i < bytes.len; i++)
		word |= (uint64_t)(unsigned char)bytes.data[i] << (8 * i);
	return word;
}

/* process.c */

/* What a forked child must not inherit. It lies in a page that the child finds zero. */
struct process {
	int64_t duties_second; /* the wall_second in which the duties were last done */
	int64_t has_timer;     /* the host calls shmetrics_keep_up, so updates need not read the clock */
	char apart[48];        /* every update reads the words above, so their cache line holds nothing else */
	pthread_mutex_t lock;  /* guards all of the library's own memory; zero is unlocked in glibc and musl */
	int pid;
	/* Two processes with one random state would draw the same incarnations. */
	struct hash_key seed;
	uint64_t draws;
};

extern struct process *process;
extern bool kernel_wipes_process;

/* Catches a raw fork system call where the kernel does not. Such a child must not allocate from its parent's slot. */
bool process_is_unwiped_child(void);
/* Sets a process up, and reports whether it needed that: it is the first, or a child. The caller holds the lock. */
bool process_begin(void);
uint64_t random_word(void);

/* system.c */

/* The cheapest clock there is, since every update reads it. */
static inline int64_t wall_second(void)
{
#ifdef __GLIBC__
	return time(NULL);
#else
	struct timespec now; /* musl's time() reads the exact clock */
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now.tv_sec;
#endif
}

int64_t unix_micros(void);
int64_t steady_micros(void);
void sleep_millis(int millis);
enum { MILLISECOND = 1000, SECOND = 1000 * MILLISECOND }; /* in microseconds */

/* Reports whether an interval has passed since this last said yes. last starts at zero. */
bool due(int64_t *last, int64_t interval);

int stat_descriptor(int fd, struct stat *info);
int stat_path(const char *path, struct stat *info, int flags);
static inline bool same_file(const struct stat *a, const struct stat *b) { return a->st_dev == b->st_dev && a->st_ino == b->st_ino; }

/* Returns how many bytes it has read from the start of a file, or zero. */
size_t read_small_file(const char *path, void *bytes, size_t capacity);

enum { PATH_BYTES = 4096 };
/* These take an absolute path. */
const char *base_name(const char *path);
void folder_of(const char *path, char folder[PATH_BYTES]);

#pragma GCC visibility pop
#endif
