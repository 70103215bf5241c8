/*
 * libshmetrics: shmetrics for hosts that are not written in Go. docs/c.md is its manual.
 *
 * The library needs only libc, starts no thread and installs no signal handler. On tmpfs,
 * ext4, XFS and Btrfs it relies on no open descriptor. Any thread may call any function,
 * but a signal handler may not. A forked child goes on with its parent's registries,
 * metrics and series, and is a worker of its own from its first call.
 *
 * No function changes errno. None keeps a pointer that it is given, but for the log and its context.
 */
#ifndef SHMETRICS_H
#define SHMETRICS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises if a declaration here ever changes its meaning. LuaJIT reads them too, and has no preprocessor. */
enum { SHMETRICS_ABI = 1 };
int shmetrics_abi(void);

/* What the other functions return. */
enum {
	SHMETRICS_OK = 0,
	SHMETRICS_FAILED = 1,  /* the error says why, or else the log */
	SHMETRICS_FORKED = 2,  /* never returned */
	SHMETRICS_MISSING = 3, /* there is no such segment or series */
	SHMETRICS_UNBOUND = 4  /* see shmetrics_bind */
};

/* Why an update was refused. Only a registry with return_refusals returns these. */
enum {
	SHMETRICS_REFUSED_SEGMENT_FULL = 17,
	SHMETRICS_REFUSED_MAX_SERIES = 18,
	SHMETRICS_REFUSED_WRONG_LABELS = 19,
	SHMETRICS_REFUSED_LABELS_TOO_LONG = 20,
	SHMETRICS_REFUSED_BAD_VALUE = 21,
	SHMETRICS_REFUSED_BAD_EXEMPLAR = 22 /* the value itself was kept */
};
/* Returns a refusal's reason as shmetrics_refusals_total spells it, or NULL for any other result. */
const char *shmetrics_refusal_name(int result);

typedef struct { const char *data; size_t len; } shmetrics_text;
typedef struct { char text[512]; } shmetrics_error; /* ends with NUL */
typedef uintptr_t shmetrics_registry;
typedef uintptr_t shmetrics_metric;

/* Opening */

typedef struct {
	shmetrics_text path;
	shmetrics_text error_metric; /* the name of the counter of refusals */
	/* These three apply to a new segment. Zero or empty is the default. */
	shmetrics_text group;
	int64_t size;
	uint32_t mode;
	/*
	 * For a process of root's among workers of another user, who could not open
	 * a file that it made. With no segment yet the result is SHMETRICS_MISSING.
	 * If the file is removed later, the new one is writable by the old one's group.
	 */
	int follow;
} shmetrics_options;

/*
 * Attaches to a segment, creating it if need be, until the process ends.
 * The same path and error metric give the same registry.
 */
int shmetrics_open(const shmetrics_options *options, shmetrics_registry *registry, shmetrics_error *error);

/* What a restart removes besides the program's default gauges. 0 means: use SHMETRICS_CLEAR_ON_RESTART. */
enum { SHMETRICS_CLEAR_NOTHING = 1, SHMETRICS_CLEAR_GAUGES = 2, SHMETRICS_CLEAR_ALL = 3 };

enum { SHMETRICS_LOG_INFO = 1, SHMETRICS_LOG_WARNING = 2, SHMETRICS_LOG_ERROR = 3 };
/* Gets one line without its newline. It runs in the caller's thread, and may call the library. */
typedef void (*shmetrics_log)(void *context, int level, const char *line);

/* Start from all zeros, and set struct_size to the struct's size. */
typedef struct {
	size_t struct_size;
	/*
	 * Where path, size, mode, group, owner or clear_on_restart is not given, it comes from SHMETRICS_SEGMENT,
	 * SHMETRICS_SIZE, SHMETRICS_MODE, SHMETRICS_GROUP, SHMETRICS_OWNER or SHMETRICS_CLEAR_ON_RESTART.
	 */
	shmetrics_options options;
	shmetrics_text default_path; /* if neither gives one */
	int64_t default_size;        /* likewise */
	int64_t max_size;            /* of a new segment; zero is four times its size */
	shmetrics_text owner;        /* of a new segment: a user's name or number */
	shmetrics_text error_help;   /* the help of the counter of refusals */
	shmetrics_text helper;       /* the path of the program privileged */
	uint64_t run;                /* names one run of the program, within which nothing is a restart; see program */
	shmetrics_log log;           /* NULL writes to standard error */
	void *log_context;
	int clear_on_restart;
	int keep_log;        /* lines wait for shmetrics_take_log, for a host that cannot be called back */
	int return_refusals; /* a refusal is the call's result, and the host logs it instead of the library */
	/*
	 * Names the server or job. A restart is an open while no worker of the program is alive.
	 * Empty means SHMETRICS_PROGRAM, or else the executable's base name and its arguments.
	 * A run of zero means the parent process, if that has the same command line.
	 */
	shmetrics_text program;
	int separate; /* gives a registry that no other open returns: a worker with shares of its own */
} shmetrics_config;

/*
 * shmetrics_open_with is shmetrics_open with more options. Opening a registry again can raise its size,
 * and replaces its log, keep_log, return_refusals and helper.
 */
int shmetrics_open_with(const shmetrics_config *config, shmetrics_registry *registry, shmetrics_error *error);

/* Returns a run that names a live process, such as a server's master, and no later process with its id. */
uint64_t shmetrics_run_of(int pid);

/*
 * Keeps apart the instances of a server that has one usual path in /dev/shm. The first gets that path, and another gets
 * it with -HASH added. instance names one through its restarts, as the path of its configuration does. The claim lasts
 * while a descriptor stays open. Pass path->data to free(). Unless note is empty, it is a line for the log, or the error.
 */
int shmetrics_claim_path(const char *usual, const char *server, const char *instance, shmetrics_text *path, shmetrics_error *note);

/* Detaches as the end of the process would. Later updates are dropped. */
int shmetrics_close(shmetrics_registry registry);

/* Reads a size such as 64m, 64 MiB, 1.5GB or 1048576. Every unit is a power of 1,024. */
int shmetrics_parse_size(shmetrics_text text, int64_t *bytes, shmetrics_error *error);

/* Takes the oldest line that keep_log has kept, and returns its level. It returns zero if there is none. */
int shmetrics_take_log(shmetrics_registry registry, shmetrics_error *line);

/*
 * Does now what the first call in each second does: it joins after a fork, follows
 * a replaced file, and starts the helper if nobody sweeps. It fails while the
 * segment cannot be opened. No host needs to call it.
 */
int shmetrics_keep_up(shmetrics_registry registry, shmetrics_error *error);

/*
 * Says whether this process calls shmetrics_keep_up for each registry every second.
 * While it does, updates are faster, since they do not read the clock. A forked
 * child starts with no.
 */
int shmetrics_rely_on_timer(int yes);

/* Set struct_size before the call. */
typedef struct {
	size_t struct_size;
	const char *path; /* absolute, and valid until the process ends */
	int64_t size, max_size;
	int64_t used, available; /* bytes that records take, and that they may still take */
	uint64_t worker;         /* this process's id in the segment */
	int slot;                /* its label in a per-worker gauge */
} shmetrics_usage;
int shmetrics_get_usage(shmetrics_registry registry, shmetrics_usage *usage);

/* The page */

/* Renders the whole segment in the text format. Pass page->data to free(). */
int shmetrics_page(shmetrics_registry registry, shmetrics_text *page, shmetrics_error *error);

enum { SHMETRICS_TEXT = 0, SHMETRICS_OPENMETRICS = 1, SHMETRICS_PROTOBUF = 2 };

typedef struct {
	size_t struct_size;
	int format;
	int gzip;
	const shmetrics_text *names; /* only these, as in a scrape's name[]; none is all */
	size_t name_count;
	double timeout; /* seconds; zero is 30 */
} shmetrics_page_request;

/* Is shmetrics_page with more options. Both wait for the helper, and hold up no other thread. */
int shmetrics_page_with(shmetrics_registry registry, const shmetrics_page_request *request,
	shmetrics_text *page, shmetrics_error *error);

/*
 * For a host that fetches the page itself. It starts the helper if need be, and does not wait: the
 * result is SHMETRICS_MISSING until that listens. socket_path is then where it speaks HTTP, and is
 * valid until the process ends. Call this again before each try to connect, since the path can change.
 * Set was_silent once you have waited a second for an answer: a stopped helper is then replaced.
 */
int shmetrics_reach_helper(shmetrics_registry registry, int was_silent, const char **socket_path, shmetrics_error *error);

/* Is shmetrics_reach_helper, but also returns SHMETRICS_OK while the helper does not listen yet. */
int shmetrics_start_helper(shmetrics_registry registry, const char **socket_path, shmetrics_error *error);

/* Metrics */

enum { SHMETRICS_COUNTER = 1, SHMETRICS_GAUGE = 2, SHMETRICS_HISTOGRAM = 3, SHMETRICS_SUMMARY = 4 };

typedef struct {
	int type;
	shmetrics_text name, help;
	const shmetrics_text *labels;
	size_t label_count;
	const double *bounds; /* of a histogram's buckets, ascending; +Inf is implied */
	size_t bound_count;
	double ttl; /* seconds after its last write at which a series goes; zero is never, except in a flood */
} shmetrics_definition;

/* The metric is valid until the process ends. The same definition gives the same metric. */
int shmetrics_register(shmetrics_registry registry, const shmetrics_definition *definition,
	shmetrics_metric *metric, shmetrics_error *error);

/* How a gauge combines what workers write. In a live mode, such as 1 to 5, a worker's share ends with it. */
enum {
	SHMETRICS_DEFAULT_MODE = 0, /* one value, which follows the program */
	SHMETRICS_LIVE_SUM = 1,
	SHMETRICS_LIVE_MAX = 2,
	SHMETRICS_LIVE_MIN = 3,
	SHMETRICS_PER_WORKER = 4,
	SHMETRICS_PER_PROCESS = 5, /* as per worker, but the label is pid */
	SHMETRICS_SHARED = 6,      /* one value, which outlives workers and restarts */
	/* As 1, 2, 3 and 5, but a share outlives its worker, until a restart of its program clears gauges. */
	SHMETRICS_SUM = 7,
	SHMETRICS_MAX = 8,
	SHMETRICS_MIN = 9,
	SHMETRICS_EVERY_PROCESS = 10, /* shows up to 64 dead workers in a series */
	/* These two are for gauges that are only set. */
	SHMETRICS_MOST_RECENT = 11,     /* the last value, until a restart of the program that set it clears gauges */
	SHMETRICS_LIVE_MOST_RECENT = 12, /* the last value of a live worker; each set takes a lock */
	/* Two more live modes. A series is shown only while a live worker has a share in it. */
	SHMETRICS_LIVE_AVERAGE = 13,
	SHMETRICS_LIVE_SUM_IF_ANY = 14
};

/* Whose spelling a histogram's le labels have, or a summary's quantile labels. Zero leaves it as it is. */
enum { SHMETRICS_LE_NGINX_LUA = 1, SHMETRICS_LE_PYTHON = 2, SHMETRICS_LE_JAVASCRIPT = 3 };

/* What to do if another metric of this registry has the name. Zero makes that an error. */
enum {
	SHMETRICS_REPLACE = 1,
	SHMETRICS_KEEP_BOTH = 2 /* if the two differ only in their labels; otherwise it is an error */
};

typedef struct {
	size_t struct_size;
	shmetrics_definition definition;
	int64_t max_series; /* any more go to the overflow series; zero is no limit */
	int gauge_mode;
	int le_spelling;
	int replace; /* zero, SHMETRICS_REPLACE or SHMETRICS_KEEP_BOTH */
	/* The ranks of a summary's quantiles, each from 0 to 1. The latest registration's hold for all workers. */
	const double *quantiles;
	size_t quantile_count;
	double max_age;      /* seconds for which an observation counts in the quantiles; zero is 600 */
	int64_t age_buckets; /* the steps in which observations leave that window; zero is 5 */
} shmetrics_metric_config;

int shmetrics_register_with(shmetrics_registry registry, const shmetrics_metric_config *config,
	shmetrics_metric *metric, shmetrics_error *error);

/*
 * shmetrics_check_metric fails if a metric is invalid, or would share a name
 * on the page with other, which may be NULL. It needs no segment.
 */
int shmetrics_check_metric(const shmetrics_metric_config *config, const shmetrics_metric_config *other, shmetrics_error *error);

/* Remove one series, or all, for every process. A later update starts it from zero. */
int shmetrics_delete(shmetrics_metric metric, const shmetrics_text *values, size_t count);
int shmetrics_reset(shmetrics_metric metric);

/* Removes each series in which the label names[i] has values[i], for every i. deleted may be NULL. */
int shmetrics_delete_matching(shmetrics_metric metric, const shmetrics_text *names, const shmetrics_text *values,
	size_t count, size_t *deleted);

/*
 * Ends this worker's share of a gauge, and leaves the other workers' shares.
 * The series goes with its last live share. For a gauge of one value, or any other metric, this does nothing.
 */
int shmetrics_withdraw(shmetrics_metric metric, const shmetrics_text *values, size_t count);

/* Empties only the overflow series, which shmetrics_reset does too. */
int shmetrics_reset_overflow(shmetrics_metric metric);

/* Removes every series of the segment, whoever registered its metric. */
int shmetrics_reset_all(shmetrics_registry registry);

/*
 * Lists the metric's series in all processes, without the overflow series. values has
 * each one's label values in turn, each followed by the byte 0xFF. Pass values->data to free().
 */
int shmetrics_list(shmetrics_metric metric, shmetrics_text *values, size_t *series_count);

/* Is shmetrics_list, but leaves out most series that an earlier call has listed. Its time follows the segment's changes since then. */
int shmetrics_list_added(shmetrics_metric metric, shmetrics_text *values, size_t *series_count);

/* Set struct_size and buckets before the call. */
typedef struct {
	size_t struct_size;
	uint64_t *buckets; /* NULL, or room for a count for each bound and for +Inf; not cumulative */
	double value;      /* a counter; a gauge, in which per-worker shares are added up; or a sum */
	double own;        /* this worker's share of a gauge in a live mode, or else the same as value */
	uint64_t count;    /* of observations */
	int64_t created;   /* Unix milliseconds */
} shmetrics_value;

/* Reads a series without creating it. The result is SHMETRICS_MISSING if no page would show it. */
int shmetrics_read(shmetrics_metric metric, const shmetrics_text *values, size_t count, shmetrics_value *value);

/* Counts an update that the caller has dropped. reason is one of these two, or a SHMETRICS_REFUSED one. */
enum { SHMETRICS_WRONG_LABELS = 1, SHMETRICS_BAD_VALUE = 2 };
int shmetrics_refuse(shmetrics_metric metric, int reason);

/* Adds one to the counter of refusals, for a mistake that belongs to no metric. */
int shmetrics_count_error(shmetrics_registry registry);

/* Series */

/*
 * The caller provides the memory of a series, and may move it while no call uses it.
 * The fields only give it a size. What they hold is the library's.
 */
typedef struct {
	uint64_t *cells;
	uint64_t salt;
	const uint64_t *watch[2];
	uint64_t want[2];
	const double *bounds;
	uint32_t bound_count;
	int32_t patience;
	shmetrics_metric metric;
	uint64_t id;
} shmetrics_series;

/*
 * Finds or creates the series with these label values. After SHMETRICS_UNBOUND
 * it is valid but not worth keeping: there was no room, or the values are
 * wrong. Updates are then counted as refusals, and go to the overflow series if
 * they can. Release it in either case, once no thread uses it.
 */
int shmetrics_bind(shmetrics_metric metric, const shmetrics_text *values, size_t count, shmetrics_series *series);
int shmetrics_release(shmetrics_series *series);

/* Creates the series again, at zero, if it was deleted or has expired. An update does that too. */
int shmetrics_revive(shmetrics_series *series);

/*
 * Updates, each for one type of metric. They take a lock only to bind again, as
 * when the series was deleted. A bad value is dropped and counted.
 */
int shmetrics_counter_add(shmetrics_series *series, double step);
int shmetrics_gauge_add(shmetrics_series *series, double step);
int shmetrics_gauge_set(shmetrics_series *series, double value);
int shmetrics_observe(shmetrics_series *series, double value);

/*
 * Adds observations that the host has counted itself: count to one bucket, and sum to their sum. Buckets
 * are numbered from 0, and a summary has only that one. Unlike the updates above, this takes a lock.
 * A summary's quantiles show NaN while their window has such observations.
 */
int shmetrics_add_observations(shmetrics_series *series, size_t bucket, uint32_t count, double sum);

/*
 * Takes what this worker has counted out of a series, so that the host can add it to another. A death in between loses it.
 * value is a counter's value, or the observations' sum. buckets has their counts, not cumulative.
 * The series goes with its last count, so every worker that writes it should do this in the end.
 * It fails and changes nothing for a gauge, for a series that lacks these counts, and for one that is
 * over a minute old and has other counts too.
 */
int shmetrics_take_back(shmetrics_series *series, double value, const uint32_t *buckets, size_t bucket_count);

/* These also replace the counter's or the bucket's exemplar. Its labels may have 128 characters in all. */
int shmetrics_counter_add_with_exemplar(shmetrics_series *series, double step,
	const shmetrics_text *names, const shmetrics_text *values, size_t count);
int shmetrics_observe_with_exemplar(shmetrics_series *series, double value,
	const shmetrics_text *names, const shmetrics_text *values, size_t count);

#ifdef __cplusplus
}
#endif

#endif
