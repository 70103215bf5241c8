# The deb, rpm and apk packages. pack.sh fills the folder below, and sets the variables.
name: shmetrics
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: 1
section: net
maintainer: shmetrics maintainers
homepage: https://github.com/shmetrics/shmetrics
description: Prometheus metrics for multi-process servers, with C and nginx libraries

contents:
  - {src: build/dist-stage/usr, dst: /usr, type: tree}
  # For programs that ask for the library by its name alone.
  - {src: shmetrics/libshmetrics.so, dst: /usr/lib/libshmetrics.so, type: symlink, packager: deb}
  - {src: shmetrics/libshmetrics.so, dst: /usr/lib/libshmetrics.so, type: symlink, packager: apk}
  - {src: ../lib/shmetrics/libshmetrics.so, dst: /usr/lib64/libshmetrics.so, type: symlink, packager: rpm}

rpm:
  buildhost: localhost # the builder's name would make two builds differ

# The apk has no scripts, since Alpine has no systemd.
overrides:
  deb:
    depends: [libc6 (>= 2.17), passwd]
    scripts: &scripts
      postinstall: packaging/postinstall.sh
      preremove: packaging/preremove.sh
      postremove: packaging/postremove.sh
  rpm:
    depends: [glibc >= 2.17, shadow-utils]
    scripts: *scripts
  apk:
    depends: [musl]
