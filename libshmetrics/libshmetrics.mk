# Included by the top-level Makefile; paths are from there.
LIB_OUT ?= build/lib
LIB_SOURCES = $(wildcard $(addprefix libshmetrics/,$(addsuffix /*.c,base shm schema writer helper api)))
LIB_FLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra
CFLAGS ?= -O2

.PHONY: lib lib-only helper-only lint-c
# Files are renamed into place: writing over a library that workers have loaded would crash them.
lib: lib-only helper-only

helper-only:
	mkdir -p '$(LIB_OUT)'
	CGO_ENABLED=0 go build -ldflags='-s $(VERSION_LDFLAGS)' -o '$(LIB_OUT)/next' ./cmd/privileged
	mv '$(LIB_OUT)/next' '$(LIB_OUT)/privileged'

# nodelete, since handles and the handlers for fork outlive a dlclose.
lib-only:
	mkdir -p '$(LIB_OUT)'
	$(CC) $(LIB_FLAGS) $(CFLAGS) -fPIC -fno-plt -shared -Wl,-z,nodelete -Wl,-soname,libshmetrics.so $(LDFLAGS) -o '$(LIB_OUT)/next.so' $(LIB_SOURCES)
	cp libshmetrics/shmetrics.h '$(LIB_OUT)/'
	mv '$(LIB_OUT)/next.so' '$(LIB_OUT)/libshmetrics.so'

# The worker that internal/testutil/ctest drives.
$(LIB_OUT)/actor: $(wildcard libshmetrics/*.h libshmetrics/*/*.[ch])
	$(CC) $(LIB_FLAGS) $(CFLAGS) -Werror -DSHMETRICS_FAILPOINTS -pthread -Wl,--wrap=clock_gettime -o '$@' $(LIB_SOURCES) $(wildcard libshmetrics/test/*.c)

lint-c:
	printf '%s\n' libshmetrics/*/*.c | xargs -P 2 -n 8 sh -c 'clang-tidy-14 --quiet "$$@" -- $(LIB_FLAGS) -Wconversion -Wshadow -DSHMETRICS_FAILPOINTS' sh
