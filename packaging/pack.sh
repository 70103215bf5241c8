#!/usr/bin/env bash
# pack.sh OUT_FOLDER VERSION ARCH LIBC FORMAT... builds for one processor and libc, and packs that in each format.
# dist.mk runs it from the top folder, with zig, nfpm, Node and Python on the PATH.
set -euo pipefail
umask 022
out=$1
version=$2
arch=$3
libc=$4
formats=("${@:5}")

case $arch in
amd64) processor=x86_64 ;;
arm64) processor=aarch64 ;;
esac
case $libc in
glibc)
	zig_target=$processor-linux-gnu.2.17
	libc_notices=glibc/LICENSES
	wheel_platforms="manylinux2014_$processor manylinux_2_17_$processor"
	archive=shmetrics-$version-linux-$arch
	;;
musl)
	zig_target=$processor-linux-musl
	libc_notices=musl/COPYRIGHT
	wheel_platforms=musllinux_1_2_$processor
	archive=shmetrics-$version-linux-$arch-musl
	;;
esac

stage=build/dist-stage
# What an archive holds. A package puts it under /usr.
tree=$stage/$archive
notices=$tree/share/shmetrics/THIRD-PARTY-NOTICES
tools=$(dirname "$(command -v nfpm)")/..

# With the commit's time on every file, one commit always gives the same packages.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

cross_make() {
	make -s VERSION="$version" GOARCH="$arch" CC="zig cc -target $zig_target" LDFLAGS=-s "$@"
}

# add SOURCE PATH copies a file into the tree.
add() {
	install -D -m 644 "$1" "$tree/$2"
}

# link TARGET PATH makes a relative link within the tree.
link() {
	mkdir -p "$(dirname "$tree/$2")"
	ln -sr "$tree/$1" "$tree/$2"
}

build_tree() {
	cross_make nginx NGINX_OUT="$tree/lib/shmetrics"
	mkdir "$tree/bin" "$tree/include"
	mv "$tree/lib/shmetrics/privileged" "$tree/bin/"
	mv "$tree/lib/shmetrics/shmetrics.h" "$tree/include/"
	chmod 644 "$tree/include/shmetrics.h"
	# The library looks in its own folder first, and so never takes another version's helper from /usr/local/bin.
	link bin/privileged lib/shmetrics/privileged

	add packaging/prometheus.lua share/lua/5.1/prometheus.lua
	link lib/shmetrics/prometheus.lua lib/shmetrics/kong/plugins/prometheus/prometheus.lua
	link lib/shmetrics/libshmetrics.so lib/shmetrics/kong/plugins/prometheus/libshmetrics.so

	add packaging/shmetrics.pc share/pkgconfig/shmetrics.pc
	sed -i "s/@VERSION@/$version/" "$tree/share/pkgconfig/shmetrics.pc"

	add deploy/shmetrics.service lib/systemd/system/shmetrics.service
	add deploy/shmetrics.socket lib/systemd/system/shmetrics.socket
	add deploy/shmetrics.tmpfiles lib/tmpfiles.d/shmetrics.conf
	add deploy/alerts.yml share/shmetrics/alerts.yml
	add deploy/grafana.json share/shmetrics/grafana.json

	# The library loads the machine's libc, but zig links in what it needs of that libc's stubs and of its own runtime.
	GOARCH=$arch packaging/notices.sh "The $libc C library" "$tools/lib/zig/libc/$libc_notices" \
		"Zig's compiler runtime" "$tools/lib/zig/LICENSE" >"$notices"
}

pack_archive() {
	tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -czf "$out/$archive.tar.gz" "$archive"
}

pack_wheel() {
	cross_make python PYTHON=python3 PYTHON_STAGE="$stage/python" PYTHON_OUT="$stage" WHEEL_PLATFORM="$wheel_platforms" \
		PRINT_NOTICES="cat $notices" >/dev/null
	mv "$stage"/*.whl "$out/"
}

pack_node() {
	cross_make node NODE_STAGE="$stage/node" NODE_OUT="$out" NODE_INCLUDE="$tools/include/node" NODE_LIBC="$libc" \
		PRINT_NOTICES="cat $notices" >/dev/null
}

# nginx's configure script runs the programs that it compiles. So this is for the builder's own processor, libc and nginx.
pack_nginx_module() {
	local abi_file=$NGINX_DEV/debian/libnginx-mod.abisubstvars
	if [ ! -e "$abi_file" ]; then
		echo "Left out the nginx module's deb: it needs Debian's or Ubuntu's nginx-dev." >&2
		return
	fi
	make -s nginx-module-only NGINX_MODULE_OUT="$stage/nginx-module" LDFLAGS=-s >/dev/null
	NGINX_ABI=$(sed -n 's/^nginx:abi=//p' "$abi_file") LIBC_VERSION=$(getconf GNU_LIBC_VERSION | cut -d ' ' -f 2) \
		run_nfpm deb packaging/nginx-module/nfpm.yml
}

# run_nfpm FORMAT RECIPE
run_nfpm() {
	local package_version
	package_version=$(packaging/spell-version.sh "$1" "$version")
	PACKAGE_ARCH=$arch PACKAGE_VERSION=$package_version nfpm package --config "$2" --packager "$1" --target "$out" >/dev/null
}

# pack_package FORMAT
pack_package() {
	rm -rf "$stage/usr"
	cp -a "$tree" "$stage/usr"
	sed -i 's|/usr/local/bin/|/usr/bin/|' "$stage/usr/lib/systemd/system/shmetrics.service"
	find "$stage/usr" -exec touch --no-dereference --date="@$SOURCE_DATE_EPOCH" {} +
	run_nfpm "$1" packaging/nfpm.yml
}

rm -rf "$stage"
mkdir -p "$out"
build_tree
for format in "${formats[@]}"; do
	case $format in
	tar.gz) pack_archive ;;
	wheel) pack_wheel ;;
	node) pack_node ;;
	nginx-module) pack_nginx_module ;;
	*) pack_package "$format" ;;
	esac
done
