/* The helper is "privileged helper", which serves and sweeps a segment when no exporter does. */
#ifndef SHMETRICS_HELPER_H
#define SHMETRICS_HELPER_H

#include "../shm/shm.h"

#pragma GCC visibility push(hidden)

/* find.c */

/* Finds the program, and gives its absolute path. given comes first, and may be NULL. */
error_code find_helper(const char *given, char program[PATH_BYTES], shmetrics_error *error);

/* spawn.c */

/* Starts a detached program with nothing of the host's. With status, it waits for the program's end. */
error_code spawn(const char *program, char *const arguments[], int *pid, int *status, shmetrics_error *error);

/* helper.c and address.c */

enum { SOCKET_PATH_BYTES = PATH_BYTES + sizeof ".4294967295.sock", ADDRESS_BYTES = 108 /* of a sockaddr_un */ };
enum socket_name { USUAL_SOCKET, OWNERS_SOCKET, SOCKET_NAMES };

struct helper {
	char *given;     /* the program's path in the options, or NULL */
	int pid;         /* of one that we have started, and not yet seen running */
	int64_t started; /* when, by steady_micros */
	char addresses[SOCKET_NAMES][ADDRESS_BYTES]; /* that the host has been given */
	bool has_folder;
	int folder_fd; /* for a path that is too long for an address */
};

/* Starts the helper unless it runs or is starting. It fails once for one that has ended at its start. */
error_code helper_ensure(struct helper *h, const struct segment *s, shmetrics_error *error);
error_code helper_adopt(const struct helper *h, const char *segment_path, shmetrics_error *error);
/* Gives the path of the socket that the helper listens on, or most likely will. */
enum socket_name find_socket(const struct segment *s, char path[SOCKET_PATH_BYTES]);
/* Likewise, but the path fits a sockaddr_un. */
error_code helper_address(struct helper *h, const struct segment *s, const char **address, shmetrics_error *error);

/* fetch.c, which needs no lock */

bool is_listening(const char *socket_path);
/* Fetches a page. ERR_GONE means that no helper listened, or that it died before it had answered. */
error_code fetch_page(const char *socket_path, const shmetrics_page_request *request, int64_t deadline, text *page, shmetrics_error *error);

#pragma GCC visibility pop
#endif
