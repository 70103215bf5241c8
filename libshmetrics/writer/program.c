/* The default names of a program and of its run. */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "writer.h"

enum { MAX_COMMAND_BYTES = 128 << 10, STAT_BYTES = 1024, FIELDS_BEFORE_START_TIME = 19 };

/* Returns the program of a process, from its executable's base name and its arguments. */
static program_id program_of_process(const char *process_folder)
{
	char path[64];
	(void)snprintf(path, sizeof path, "%s/cmdline", process_folder);
	char *command = malloc(MAX_COMMAND_BYTES + 1);
	if (!command)
		return program_named(text_of(""));
	size_t len = read_small_file(path, command, MAX_COMMAND_BYTES);
	command[len] = 0;
	const char *slash = strrchr(command, '/');
	text name = {command, len > 0 ? len - 1 : 0};
	program_id program = program_named(slash ? text_after(name, MIN((size_t)(slash + 1 - command), name.len)) : name);
	free(command);
	return program;
}

/* Names the parent process if that is the same program, as a prefork server's master is. Otherwise it returns zero. */
static uint64_t master_run(void)
{
	char parent[32];
	(void)snprintf(parent, sizeof parent, "/proc/%d", getppid());
	if (program_of_process(parent) != program_of_process("/proc/self"))
		return 0;
	/* A process id alone repeats, above all in containers. */
	char path[64];
	char stat[STAT_BYTES] = "";
	(void)snprintf(path, sizeof path, "%s/stat", parent);
	(void)read_small_file(path, stat, sizeof stat - 1);
	const char *field = strrchr(stat, ')');
	for (int i = 0; field && i <= FIELDS_BEFORE_START_TIME; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	char name[64];
	(void)snprintf(name, sizeof name, "%s%.*s", parent, (int)strcspn(field + 1, " "), field + 1);
	return checksum(text_of(name));
}

struct identity identify(text program_name, uint64_t run)
{
	program_id program = program_name.len > 0 ? program_named(program_name) : program_of_process("/proc/self");
	return (struct identity){program, run != 0 ? run : master_run()};
}
