# Included by the top-level Makefile; paths are from there.
DIST_OUT ?= build/dist
# Raise the folder's number with any change to what it holds.
DIST_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/shmetrics-ci/dist-3
WITH_TOOLS = PATH='$(abspath $(DIST_TOOLS))/bin':"$$PATH"
# $(PACK) OUT_FOLDER VERSION ARCH LIBC FORMAT...
PACK = $(WITH_TOOLS) NGINX_DEV='$(NGINX_DEV)' packaging/pack.sh
# The tests upgrade from packages of this version, which sorts before any other.
EARLIER = build/dist-earlier 0.0.0-alpha.1
TEST_PACKAGES = cd e2e && SHMETRICS_VERSION='$(VERSION)' SHMETRICS_DIST='$(abspath $(1))' \
	SHMETRICS_DIST_EARLIER='$(abspath build/dist-earlier)' SHMETRICS_DIST_TOOLS='$(abspath $(DIST_TOOLS))' go test -count=1 ./dist

.PHONY: dist test-dist test-deb

dist: export GOFLAGS += -trimpath -buildvcs=false
dist: $(DIST_TOOLS)/bin/nfpm
	rm -f '$(DIST_OUT)'/*shmetrics[-_]* '$(DIST_OUT)/SHA256SUMS'
	$(PACK) '$(DIST_OUT)' '$(VERSION)' amd64 glibc deb rpm tar.gz wheel node nginx-module
	$(PACK) '$(DIST_OUT)' '$(VERSION)' amd64 musl apk tar.gz wheel node
	$(PACK) '$(DIST_OUT)' '$(VERSION)' arm64 glibc deb rpm tar.gz wheel node
	$(PACK) '$(DIST_OUT)' '$(VERSION)' arm64 musl apk tar.gz wheel node
	cd '$(DIST_OUT)' && sha256sum *shmetrics[-_]* >SHA256SUMS

# zig compiles C for each processor and libc, and Python and Node give their headers. The rest is for the tests, which run on glibc 2.17.
# zig's licence is for the packages' notices. micromamba leaves it in its cache.
# nfpm comes last, so that an interrupted install starts again.
$(DIST_TOOLS)/bin/nfpm:
	micromamba create -q -y -p '$(abspath $(DIST_TOOLS))' -c conda-forge \
		zig=0.15.2 python=3.11 nodejs=26 sysroot_linux-64=2.17 sysroot_linux-aarch64=2.17 prometheus_client
	package=$$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' '$(DIST_TOOLS)'/conda-meta/zig-[0-9]*.json) && \
		cp "$$package/info/licenses/zig-source/LICENSE" '$(DIST_TOOLS)/lib/zig/'
	GOBIN='$(abspath $(@D))' GOFLAGS= CGO_ENABLED=0 go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

# The packages' library is compiled by zig and not gcc, so the protocol's tests run on that too.
test-dist: dist
	rm -rf build/dist-earlier
	$(PACK) $(EARLIER) amd64 glibc deb rpm tar.gz
	$(call TEST_PACKAGES,$(DIST_OUT))
	$(WITH_TOOLS) SHMETRICS_TEST_C=zig $(TEST) ./tests/library ./tests/schedule
	$(WITH_TOOLS) SHMETRICS_TEST_C=zig $(TEST) -run 'InC|KillsUnderLoad' ./tests/crash

# The part of test-dist that CI has time for. Without -trimpath it uses the Go packages that the other tests compiled.
test-deb: $(DIST_TOOLS)/bin/nfpm
	rm -rf build/dist-earlier build/dist-deb
	$(PACK) $(EARLIER) amd64 glibc deb
	$(PACK) build/dist-deb '$(VERSION)' amd64 glibc deb nginx-module
	$(call TEST_PACKAGES,build/dist-deb) -run 'Version|Package/^amd64.deb$$'
