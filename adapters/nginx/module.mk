# Included by the top-level Makefile; paths are from there.
NGINX_MODULE_OUT ?= build/nginx-module
# What Debian's nginx-dev installs: nginx's headers, its configure script, and the flags that nginx was built with.
NGINX_DEV ?= /usr/share/nginx/src
NGINX_MODULE_STAGE = $(NGINX_MODULE_OUT)/stage
NGINX_MODULE_INCLUDES = -Ilibshmetrics $(addprefix -isystem $(NGINX_MODULE_STAGE)/, \
	objs src/core src/event src/event/modules src/os/unix src/http src/http/modules src/http/v2)

.PHONY: nginx-module nginx-module-only lint-nginx-module
# The module finds the helper in its own folder, or where the package puts it.
nginx-module: nginx-module-only
	$(MAKE) helper-only LIB_OUT='$(NGINX_MODULE_OUT)'

# The file is renamed into place: writing over a module that nginx has loaded would crash it.
nginx-module-only: $(NGINX_MODULE_STAGE)/objs/Makefile
	$(MAKE) -s -j2 -C '$(NGINX_MODULE_STAGE)' -f objs/Makefile modules
	cp '$(NGINX_MODULE_STAGE)/objs/ngx_http_shmetrics_module.so' '$(NGINX_MODULE_OUT)/next.so'
	mv '$(NGINX_MODULE_OUT)/next.so' '$(NGINX_MODULE_OUT)/ngx_http_shmetrics_module.so'

# A folder is newer once it has gained or lost a source file.
$(NGINX_MODULE_STAGE)/objs/Makefile: adapters/nginx/module/config adapters/nginx/module $(wildcard libshmetrics/*/ $(NGINX_DEV)/conf_flags)
	@test -e '$(NGINX_DEV)/conf_flags' || { echo "$(NGINX_DEV) has no conf_flags: install nginx-dev" >&2; exit 1; }
	rm -rf '$(NGINX_MODULE_STAGE)'
	mkdir -p '$(NGINX_MODULE_STAGE)'
	ln -s $(addprefix $(abspath $(NGINX_DEV))/,auto configure conf_flags src) '$(CURDIR)/adapters' '$(NGINX_MODULE_STAGE)'
	cd '$(NGINX_MODULE_STAGE)' && CFLAGS= bash -c '. ./conf_flags && ./configure "$${NGX_CONF_FLAGS[@]}" "$$@"' - \
		--with-cc='$(CC)' --with-cc-opt='$(CFLAGS) -fno-plt' --with-ld-opt='$(LDFLAGS)' \
		--add-dynamic-module=adapters/nginx/module >configure.log || { tail configure.log >&2; exit 1; }

lint-nginx-module: $(NGINX_MODULE_STAGE)/objs/Makefile
	printf '%s\n' adapters/nginx/module/*.c | xargs -P 2 -n 4 sh -c \
		'clang-tidy-14 --quiet --config-file=libshmetrics/.clang-tidy --header-filter=adapters/nginx/module/ "$$@" -- -Wall -Wextra -Wshadow $(NGINX_MODULE_INCLUDES)' sh
