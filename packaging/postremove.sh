#!/bin/sh
# Segments stay, since workers may still count into them. So do the user and the group, which may own one.
set -e

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
fi
