#!/bin/sh
# Runs after a removal, a purge or an upgrade. A link to a file that has gone would keep nginx from starting.
set -e

link=/etc/nginx/modules-enabled/50-mod-http-shmetrics.conf

if [ "$1" = purge ]; then
	rm -f "$link" "$link.removed"
elif [ "$1" = remove ] && [ -L "$link" ]; then
	mv "$link" "$link.removed"
	dpkg-trigger --no-await nginx-reload
fi
