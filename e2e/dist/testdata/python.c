/* python LIBPYTHON ARGUMENT... is the Python interpreter. The real program crashes when glibc 2.17's
 * loader is run as a command, which mistakes the copy relocations of a position-independent program. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
	if (!library) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	int (*python_main)(int, char **) = dlsym(library, "Py_BytesMain");
	return python_main(argc - 1, argv + 1);
}
