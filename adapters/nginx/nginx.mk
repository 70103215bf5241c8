# Included by the top-level Makefile; paths are from there.
NGINX_OUT ?= build/nginx

.PHONY: nginx
# Files are renamed into place: writing over a library that workers have loaded would crash them.
# prometheus.lua is the loader, the header as LuaJIT reads it, and each module as a function.
nginx:
	$(MAKE) lib LIB_OUT='$(NGINX_OUT)'
	@(set -e; cd adapters/nginx; \
		cat loader.lua; \
		printf '\nfunction modules.header() return [==[\n'; sed '/^#ifdef __cplusplus/,/^#endif/d; /^#/d' ../../libshmetrics/shmetrics.h; echo ']==] end'; \
		for file in lua/*.lua; do printf '\nfunction modules.%s(...)\n' "$$(basename $$file .lua)"; cat $$file; echo end; done; \
		printf '\nreturn require("api")\n'; \
	) >'$(NGINX_OUT)/next.lua'
	mv '$(NGINX_OUT)/next.lua' '$(NGINX_OUT)/prometheus.lua'
