#!/bin/sh
# Runs after an install or an upgrade. For an upgrade dpkg passes the earlier version second.
set -e

link=/etc/nginx/modules-enabled/50-mod-http-shmetrics.conf

# An upgrade leaves the module off if the operator has removed its link.
if [ -L "$link.removed" ]; then
	mv "$link.removed" "$link"
elif [ -z "$2" ]; then
	ln -sf /usr/share/nginx/modules-available/mod-http-shmetrics.conf "$link"
fi
dpkg-trigger --no-await nginx-reload
