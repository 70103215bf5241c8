#!/bin/sh
# Runs before a removal or an upgrade. For a removal dpkg passes "remove", and rpm 0.
set -e

case $1 in
remove | 0)
	if [ -d /run/systemd/system ]; then
		# A unit that is masked or fails to stop must not keep the package installed.
		systemctl disable --now shmetrics.socket shmetrics.service || true
	fi
	;;
esac
