WORKER_ADDRESS ?= 127.0.0.1:8080
METRICS_ADDRESS ?= 127.0.0.1:9145
MODULES = . e2e bench
# The packages that hold the shared-memory protocol.
CORE = ./shm ./keyindex ./metrics ./internal/writer ./internal/sweep ./tests/crash ./tests/format
RACY = ./shm ./keyindex ./metrics ./internal/writer ./internal/base/flushqueue ./exporter/internal/... ./exporter/push
# Tests build and start the commands, whose sources Go's test cache does not see.
TEST = go test -count=1 -tags failpoints
# The tests that follow this in one shell build each program once, in a folder that ends with the shell.
SHARE_BUILDS = builds=$$(mktemp -d) && trap 'rm -rf "$$builds"' EXIT && trap 'exit 1' HUP INT TERM && export SHMETRICS_TEST_BUILDS="$$builds"

.PHONY: build run test compat lint stress test-arm64 bench bench-reload bench-nginx bench-library bench-push bench-kernel clean

build:
	go build -ldflags='$(VERSION_LDFLAGS)' -o build/ ./cmd/worker ./cmd/privileged

run: build
	@dir=$$(mktemp -d /dev/shm/shmetrics.XXXXXX) || exit; \
	trap 'trap "" INT TERM; kill $$worker $$privileged 2>/dev/null; wait; rm -r "$$dir"' EXIT; trap 'exit 0' INT TERM; \
	build/worker --segment "$$dir/segment" --listen $(WORKER_ADDRESS) --workers 2 --log.level warn & worker=$$!; \
	build/privileged --segment "$$dir/segment" --web.listen-address $(METRICS_ADDRESS) --log.level warn & privileged=$$!; \
	echo "Send requests to  http://$(WORKER_ADDRESS)/"; \
	echo "Read the metrics  http://$(METRICS_ADDRESS)/metrics"; \
	echo "See inside        http://$(METRICS_ADDRESS)/"; \
	echo "Reload with       kill -HUP $$worker"; \
	echo "Stop with Ctrl-C."; \
	while kill -0 $$worker 2>/dev/null && kill -0 $$privileged 2>/dev/null; do sleep 0.5 & wait $$!; done 2>/dev/null; exit 1

test:
	$(SHARE_BUILDS) && \
	$(TEST) ./... && \
	$(TEST) -race -short $(RACY) && \
	cd e2e && go test -count=1 $$(go list ./... | grep -Ev '/(compat|dist)$$')
	$(MAKE) test-python test-node

# Apart from "test", since it builds the releases from git history.
compat:
	cd e2e && go test -count=1 ./compat

lint:
	for module in $(MODULES); do (cd $$module && go build ./... && go vet ./... && go vet -tags failpoints ./... && golangci-lint run) || exit; done
	luacheck --quiet adapters/nginx packaging e2e/nginx/testdata
	$(MAKE) lint-c lint-nginx-module
	GOOS=darwin go build ./...
	GOOS=windows go build ./...
	$(MAKE) lint-python lint-node

# On two cores the schedules alone take half an hour, and far longer beside other work.
stress:
	SHMETRICS_STRESS=1 $(TEST) -timeout 1h -run Differential ./adapters/clientgolang/promauto
	SHMETRICS_STRESS=1 $(TEST) -timeout 1h -v -run 'Kills|ShortLived|Edge|ChurnLevels|FullSegment|BusyPairs' ./metrics ./tests/crash
	SHMETRICS_STRESS=1 $(TEST) -timeout 3h ./tests/schedule
	SHMETRICS_STRESS=1 go test -timeout 1h ./tests/format -run FuzzSegment
	go test ./tests/format -run '^$$' -fuzz FuzzSegment -fuzztime 2m -fuzzminimizetime 2s
	SHMETRICS_STRESS=1 $(MAKE) test-python test-node

# Left out: the crash tests, which start their own binary and so need binfmt_misc,
# and truncation, since qemu-user gives a SIGBUS no address.
# Workers in C, from gcc-aarch64-linux-gnu, run under qemu beside native ones in Go.
test-arm64:
	GOARCH=arm64 $(TEST) -exec qemu-aarch64 -skip 'Truncat|FuzzSegment' $(filter-out ./tests/crash,$(CORE))
	SHMETRICS_TEST_C=arm64 $(TEST) ./tests/library ./tests/schedule
	SHMETRICS_TEST_C=arm64 $(TEST) -run 'InC|KillsUnderLoad' ./tests/crash

bench:
	mkdir -p build
	cd bench && go run ./compare -chart ../build/performance.svg

bench-reload bench-nginx bench-library: bench-%:
	cd bench && go test -count=1 -run '^$$' -bench . -benchtime 1x -timeout 20m ./$*

bench-push bench-kernel: bench-%:
	cd bench && go test -count=1 -run '^$$' -bench . -benchtime 30x ./$*

clean:
	rm -rf build $(NODE_MODULES)

include packaging/version.mk
include libshmetrics/libshmetrics.mk
include $(wildcard adapters/*/*.mk)
include packaging/dist.mk
