#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "helper.h"

static char library_folder[PATH_BYTES];

static int note_if_ours(struct dl_phdr_info *object, size_t size, void *address)
{
	KEEP_ERRNO;
	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *part = &object->dlpi_phdr[i];
		if (part->p_type != PT_LOAD || (uintptr_t)address - object->dlpi_addr - part->p_vaddr >= part->p_memsz)
			continue;
		char path[PATH_BYTES];
		bool named = object->dlpi_name && object->dlpi_name[0];
		if (realpath(named ? object->dlpi_name : "/proc/self/exe", path))
			folder_of(path, library_folder);
		return 1;
	}
	return 0;
}

/* At once, since the library's name may be relative to a folder that the host leaves. dladdr would need glibc 2.34. */
__attribute__((constructor)) static void note_library_folder(void) { dl_iterate_phdr(note_if_ours, library_folder); }

static bool usable(const char *path, char program[PATH_BYTES])
{
	struct stat info;
	return path && realpath(path, program) && stat_path(program, &info, 0) == 0 && S_ISREG(info.st_mode) &&
		(access(program, X_OK) == 0 || access(program, R_OK) == 0);
}

error_code find_helper(const char *given, char program[PATH_BYTES], shmetrics_error *error)
{
	char beside[PATH_BYTES + sizeof "/privileged"];
	(void)snprintf(beside, sizeof beside, "%s/privileged", library_folder);
	text value = variable("SHMETRICS_HELPER");
	char from_variable[PATH_BYTES];
	(void)snprintf(from_variable, sizeof from_variable, "%.*s", (int)MIN(value.len, PATH_BYTES), value.data);
	const char *const places[] = {
		given, value.len > 0 ? from_variable : NULL, library_folder[0] ? beside : NULL, "/usr/local/bin/privileged", "/usr/bin/privileged",
	};
	for (size_t i = 0; i < LENGTH(places); i++) {
		if (usable(places[i], program))
			return ERR_NONE;
	}
	const char *named = given ? given : places[1];
	return fail(error, "the helper%s%s was not found: install shmetrics' program privileged as %s, or set SHMETRICS_HELPER to its path",
		named ? " " : "", named ? named : "", beside);
}
