# Included by the top-level Makefile; paths are from there.
NGINX_OUT ?= build/nginx

.PHONY: nginx
# The library is renamed into place: writing over one that workers have loaded would crash them.
nginx:
	mkdir -p '$(NGINX_OUT)'
	CGO_ENABLED=1 go build -buildmode=c-shared -ldflags=-s -o '$(NGINX_OUT)/next.so' ./adapters/nginx
	rm '$(NGINX_OUT)/next.h'
	mv '$(NGINX_OUT)/next.so' '$(NGINX_OUT)/libshmetrics.so'
	cp adapters/nginx/prometheus.lua adapters/nginx/shmetrics.h '$(NGINX_OUT)/'
