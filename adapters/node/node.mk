# Included by the top-level Makefile; paths are from there.
NODE_OUT ?= build/node
NODE_STAGE = build/node-stage
# Node 20 tests prom-client, and the newest Node both clients.
NODE_OLDEST ?= node
NODE_NEWEST ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shmetrics-ci/node-26/bin/node
# The folder of node_api.h. Any Node's will do, for any platform.
NODE_INCLUDE ?= $(dir $(realpath $(shell command -v '$(NODE_OLDEST)')))../include/node
# The platform that CC and GOARCH build for, in npm's words: x64 or arm64, and glibc or musl.
NODE_CPU = $(subst amd64,x64,$(or $(GOARCH),$(shell go env GOARCH)))
NODE_LIBC = $(if $(findstring musl,$(shell $(CC) -dumpmachine 2>/dev/null)),musl,glibc)
# "make dist" gives notices that also cover what its compiler links in.
PRINT_NOTICES ?= packaging/notices.sh
NODE_TARBALL = $(NODE_OUT)/shmetrics-$(VERSION)-node-linux-$(NODE_CPU)-$(NODE_LIBC).tgz
NODE_CFLAGS = -std=c11 -O2 -Wall -Wextra -Ilibshmetrics -isystem '$(NODE_INCLUDE)'
NODE_MODULES = adapters/node/node_modules
NODE_TEST = cd adapters/node && '$(1)' --test --test-concurrency=2 --test-reporter=spec test/*.test.js

# $(call if_node,PROGRAM,COMMAND) skips the command if there is no such Node, but fails under CI=true.
if_node = if command -v '$(1)' >/dev/null && command -v npm >/dev/null; then $(2); \
	else echo "Skipped: $(1) or npm is missing; see .ci/run"; [ "$$CI" != true ]; fi

.PHONY: node node-modules node-installed test-node lint-node bench-node

node:
	rm -rf $(NODE_STAGE)/package '$(NODE_OUT)'/shmetrics-*-node-linux-$(NODE_CPU)-$(NODE_LIBC).tgz
	mkdir -p $(NODE_STAGE) '$(NODE_OUT)'
	cp -r adapters/node/src $(NODE_STAGE)/package
	$(MAKE) lib LIB_OUT=$(NODE_STAGE)/package
	rm $(NODE_STAGE)/package/shmetrics.h
	$(PRINT_NOTICES) >$(NODE_STAGE)/package/THIRD-PARTY-NOTICES
	$(CC) $(NODE_CFLAGS) -shared -fPIC -fvisibility=hidden -fno-plt -s adapters/node/addon/*.c \
		-L$(NODE_STAGE)/package -lshmetrics -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN' -o $(NODE_STAGE)/package/shmetrics.node
	version=$$(packaging/spell-version.sh npm '$(VERSION)') && \
		sed -i "s/@VERSION@/$$version/; s/@CPU@/$(NODE_CPU)/; s/@LIBC@/$(NODE_LIBC)/" $(NODE_STAGE)/package/package.json
	tar -C $(NODE_STAGE) --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX --mtime="@$${SOURCE_DATE_EPOCH:-$$(date +%s)}" \
		-czf '$(NODE_TARBALL)' package

node-modules: $(NODE_MODULES)/go.mod

# Some packages hold Go files, and a go.mod keeps those out of ./...
$(NODE_MODULES)/go.mod: adapters/node/package-lock.json
	cd adapters/node && npm ci --loglevel=error
	touch $@

# Installs the tarball as a user would, and puts it beside the clients.
node-installed: node node-modules
	rm -rf $(NODE_STAGE)/user $(NODE_MODULES)/shmetrics
	npm install --prefix $(NODE_STAGE)/user --offline --no-audit --no-fund --loglevel=error '$(abspath $(NODE_TARBALL))'
	mv $(NODE_STAGE)/user/node_modules/shmetrics $(NODE_MODULES)/

test-node:
	@$(call if_node,$(NODE_OLDEST),$(MAKE) node-installed && $(call NODE_TEST,$(NODE_OLDEST)))
	@$(call if_node,$(NODE_NEWEST),$(call NODE_TEST,$(NODE_NEWEST)))

lint-node: node-modules
	cd adapters/node && node_modules/.bin/eslint --max-warnings 0 . && node_modules/.bin/tsc
	clang-tidy-14 --quiet --config-file=libshmetrics/.clang-tidy --header-filter=adapters/node/ adapters/node/addon/*.c -- $(NODE_CFLAGS)

bench-node: node-installed
	'$(NODE_OLDEST)' adapters/node/bench/compare.js $(BENCH_FLAGS)
