/* The helper is "privileged helper", which serves and sweeps a segment when no exporter does. */
#ifndef SHMETRICS_HELPER_H
#define SHMETRICS_HELPER_H

#include "../shm/shm.h"

#pragma GCC visibility push(hidden)

/* find.c */

/* Finds the program, and gives its absolute path. given comes first, and may be NULL. */
error_code find_helper(const char *given, char program[PATH_BYTES], shmetrics_error *error);

/* last_words.c */

/* What a program writes to its standard error. It starts as all zeros. */
struct last_words { char *page; };

/* Returns a descriptor to give the program, or -1. The words can be read after it is closed. */
int last_words_open(struct last_words *w);
void last_words_forget(struct last_words *w);
/* Returns the first line, which is where both the helper and Go's runtime put the cause. */
text last_words_line(const struct last_words *w);

/* spawn.c */

struct child {
	int pid;
	int status; /* only if it was waited for */
	struct last_words words;
};

/* Starts the program arguments[0], detached and with nothing of the host's. With wait, it returns after the program's end. */
error_code spawn(char *const arguments[], bool wait, struct child *child, shmetrics_error *error);

/* address.c */

enum { SOCKET_PATH_BYTES = PATH_BYTES + sizeof ".4294967295.sock", ADDRESS_BYTES = 108 /* of a sockaddr_un */ };
enum socket_name { USUAL_SOCKET, OWNERS_SOCKET, DISTANT_SOCKET, SOCKET_NAMES };

struct helper_socket {
	enum socket_name name;
	char path[SOCKET_PATH_BYTES];
	bool listens;     /* and belongs to one of the segment's writers */
	struct stat info; /* if it listens */
};

/* The paths that the host has been given. */
struct addresses {
	char by_name[SOCKET_NAMES][ADDRESS_BYTES];
	bool has_folder;
	int folder_fd; /* for a path that is too long for an address */
};

/* Finds the socket that a helper listens on, or else the one that it most likely will. */
void find_socket(const struct segment *s, struct helper_socket *found);
/* Connects to the very socket that was found, or returns -1. It needs no lock. */
int connect_to(const struct helper_socket *found);
/* Gives a path of the socket that fits a sockaddr_un. */
error_code socket_address(struct addresses *a, const struct helper_socket *found, const char **address, shmetrics_error *error);

/* helper.c */

struct helper {
	char *given;        /* the program's path in the options, or NULL */
	struct child child; /* the last that we have started; its pid is zero once it has ended */
	int64_t started;    /* when, by steady_micros */
	bool seen_running;  /* a helper of its version has run since */
	uint64_t version;   /* of the program, when it was last looked at */
	int64_t content_at; /* when we last had a helper of that version, or tried to */
	int64_t doubted_at; /* when we last had a silent helper tested */
	struct addresses addresses;
};

/*
 * Starts the helper unless it runs or is starting, and finds its socket. It has a helper of another
 * version replaced, and one that the caller found silent tested. It fails once for one that has died.
 */
error_code helper_ensure(struct helper *h, const struct segment *s, bool was_silent, struct helper_socket *socket, shmetrics_error *error);
/* Has the program do one task, such as "--adopt", and waits for that. */
error_code helper_run(const struct helper *h, const char *task, const char *segment_path, shmetrics_error *error);

/* fetch.c, which needs no lock */

/* How long a helper may say nothing before it is doubted. */
enum { SILENCE = SECOND };

/* Who waits for a page. */
struct waiter {
	int64_t deadline; /* by steady_micros */
	/* Is asked now and then while the helper is silent. */
	bool (*waits_on)(void *context, const struct helper_socket *silent);
	void *context;
};

/* Fetches a page. ERR_GONE means that the helper died before it had answered, or that the waiter gave it up. */
error_code fetch_page(const struct helper_socket *socket, const shmetrics_page_request *request, struct waiter waiter, text *page, shmetrics_error *error);

#pragma GCC visibility pop
#endif
