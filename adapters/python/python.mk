# Included by the top-level Makefile; paths are from there.
PYTHON_OUT ?= build/python
PYTHON ?= python3
# Interpreters that have the oldest and the newest prometheus_client, with what .ci/run installs beside each.
PYTHON_OLDEST ?= /usr/bin/python3
PYTHON_NEWEST ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shmetrics-ci/python-1/bin/python
PYTHON_STAGE = build/python-stage
# A build for this machine promises no other. "make dist" gives manylinux and musllinux tags.
WHEEL_PLATFORM = linux_$(shell uname -m)
# "make dist" gives notices that also cover what its compiler links in.
PRINT_NOTICES = packaging/notices.sh
PYTHON_CFLAGS = -std=gnu11 -O2 -Wall -Wextra -Ilibshmetrics \
	-isystem "$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')"
PYTEST = PYTHONDONTWRITEBYTECODE=1 SHMETRICS_WHEELS='$(abspath $(PYTHON_OUT))' '$(1)' -m pytest -q adapters/python -m 'not $(2)'
# The tests build one wheel and run it on both, which tests its stable ABI.
PYTHON_BUILDER = $(firstword $(wildcard $(PYTHON_NEWEST)) $(PYTHON_OLDEST))

# $(call if_python,INTERPRETER,COMMAND) skips the command if the interpreter cannot test, but fails under CI=true.
if_python = if '$(1)' -c 'import pip, prometheus_client, pytest' 2>/dev/null; then $(2); \
	else echo "Skipped: $(1) needs pip, prometheus_client and pytest; see .ci/run"; [ "$$CI" != true ]; fi

.PHONY: python test-python lint-python bench-python

python:
	$(MAKE) lib LIB_OUT=$(PYTHON_STAGE)/lib
	rm -rf $(PYTHON_STAGE)/wheel '$(PYTHON_OUT)'/shmetrics-*.whl
	mkdir -p $(PYTHON_STAGE)/wheel '$(PYTHON_OUT)'
	cp -r adapters/python/src/* $(PYTHON_STAGE)/wheel/
	cp $(PYTHON_STAGE)/lib/libshmetrics.so $(PYTHON_STAGE)/lib/privileged $(PYTHON_STAGE)/wheel/shmetrics/
	$(PRINT_NOTICES) >$(PYTHON_STAGE)/wheel/shmetrics/THIRD-PARTY-NOTICES
	$(CC) $(PYTHON_CFLAGS) -shared -fPIC -fvisibility=hidden -fno-plt -s adapters/python/core/*.c \
		-L$(PYTHON_STAGE)/lib -lshmetrics -Wl,-rpath,'$$ORIGIN' -o $(PYTHON_STAGE)/wheel/shmetrics/_core.abi3.so
	version=$$(packaging/spell-version.sh wheel '$(VERSION)') && \
		$(PYTHON) adapters/python/build_wheel.py $(PYTHON_STAGE)/wheel '$(PYTHON_OUT)' "$$version" $(WHEEL_PLATFORM)

test-python:
	@$(call if_python,$(PYTHON_BUILDER),$(MAKE) python PYTHON='$(PYTHON_BUILDER)')
	@$(call if_python,$(PYTHON_OLDEST),$(call PYTEST,$(PYTHON_OLDEST),newest))
	@$(call if_python,$(PYTHON_NEWEST),$(call PYTEST,$(PYTHON_NEWEST),oldest))

lint-python: PYTHON = $(PYTHON_NEWEST)
lint-python:
	cd adapters/python && $(PYTHON) -m ruff check --no-cache && $(PYTHON) -m ruff format --no-cache --check
	cd adapters/python && $(PYTHON) -m mypy --cache-dir=../../build/mypy
	clang-tidy-14 --quiet --config-file=libshmetrics/.clang-tidy --header-filter=adapters/python/ adapters/python/core/*.c -- $(PYTHON_CFLAGS)

bench-python: PYTHON = $(PYTHON_NEWEST)
bench-python: python
	PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$(abspath $(PYTHON_STAGE))/wheel $(PYTHON) adapters/python/bench/compare.py $(BENCH_FLAGS)
