# The deb of the native nginx module. pack.sh fills the folder below, and sets the variables.
name: libnginx-mod-http-shmetrics
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: 1
section: httpd
maintainer: shmetrics maintainers
homepage: https://github.com/shmetrics/shmetrics
description: Prometheus metrics for nginx, with no Lua

# The package shmetrics has the helper.
depends: ["${NGINX_ABI}", "libc6 (>= ${LIBC_VERSION})", "shmetrics (>= ${PACKAGE_VERSION})"]

contents:
  - src: build/dist-stage/nginx-module/ngx_http_shmetrics_module.so
    dst: /usr/lib/nginx/modules/
    file_info: {mode: 0644}
  - src: packaging/nginx-module/mod-http-shmetrics.conf
    dst: /usr/share/nginx/modules-available/
    file_info: {mode: 0644}

scripts:
  postinstall: packaging/nginx-module/postinstall.sh
  postremove: packaging/nginx-module/postremove.sh
