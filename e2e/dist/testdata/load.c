/* load LIBRARY [page] loads the library as LuaJIT does, and counts 1,000 in each of two processes.
 * It prints a comment that names its libc, and then the page if asked. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

#include "shmetrics.h"

#define LOADED(name) ((__typeof__(name) *)dlsym(library, #name))

static int fail(const char *reason)
{
	fprintf(stderr, "%s\n", reason);
	return 1;
}

int main(int argc, char **argv)
{
	void *library = dlopen(argv[1], RTLD_NOW);
	if (!library)
		return fail(dlerror());

	shmetrics_error error;
	shmetrics_registry registry;
	shmetrics_config config = {.struct_size = sizeof config};
	if (LOADED(shmetrics_open_with)(&config, &registry, &error))
		return fail(error.text);
	shmetrics_metric metric;
	shmetrics_definition definition = {.type = SHMETRICS_COUNTER, .name = {"loads_total", strlen("loads_total")}};
	if (LOADED(shmetrics_register)(registry, &definition, &metric, &error))
		return fail(error.text);
	shmetrics_series series;
	LOADED(shmetrics_bind)(metric, NULL, 0, &series);

	pid_t child = fork();
	for (int i = 0; i < 1000; i++)
		LOADED(shmetrics_counter_add)(&series, 1);
	if (child == 0)
		return 0;
	waitpid(child, NULL, 0);

#ifdef __GLIBC__
	printf("# glibc %s\n", gnu_get_libc_version());
#else
	printf("# musl\n");
#endif
	if (argc > 2) {
		shmetrics_text page;
		if (LOADED(shmetrics_page)(registry, &page, &error))
			return fail(error.text);
		fwrite(page.data, 1, page.len, stdout);
	}
}
