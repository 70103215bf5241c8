#!/bin/sh
# Prints the version of the checkout in the current folder.
#
# At the tag v1.2.3 it is 1.2.3, and five commits later 1.2.3.5, which every package manager
# sorts before 1.2.4. Before the first tag it is 0.0.0.COMMITS. Without history it is 0.0.0.
set -eu

# Git would otherwise describe a repository that this source was unpacked in.
if [ ! -e .git ] || ! git rev-parse --verify --quiet HEAD >/dev/null; then
	echo 0.0.0
elif described=$(git describe --tags --long --match 'v[0-9]*.[0-9]*.[0-9]*' 2>/dev/null); then
	echo "$described" | sed -E 's/^v//; s/-0-g[0-9a-f]+$//; s/-([0-9]+)-g[0-9a-f]+$/.\1/'
elif [ "$(git rev-parse --is-shallow-repository)" = true ]; then
	echo 0.0.0
else
	echo "0.0.0.$(git rev-list --count HEAD)"
fi
