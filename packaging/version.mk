# Included by the top-level Makefile; paths are from there.
# "make VERSION=1.2.3" names a version itself, as source without its history must.
VERSION := $(shell packaging/version.sh)
override VERSION := $(VERSION:v%=%)
REVISION := $(shell [ -e .git ] && git describe --always --abbrev=40 --exclude '*' --dirty=-modified 2>/dev/null)
VERSION_PACKAGE = github.com/prometheus/common/version
VERSION_LDFLAGS = -X $(VERSION_PACKAGE).Version=$(VERSION) -X $(VERSION_PACKAGE).Revision=$(REVISION)
