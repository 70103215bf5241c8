#!/bin/sh
# Runs after an install or an upgrade. It enables nothing: many hosts serve the page themselves, on the same port.
set -e

getent group shmetrics >/dev/null || groupadd --system shmetrics
getent passwd shmetrics >/dev/null ||
	useradd --system --gid shmetrics --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin shmetrics

if [ -d /run/systemd/system ]; then
	systemd-tmpfiles --create shmetrics.conf
	systemctl daemon-reload
	# The socket unit holds scrapes meanwhile. The files are in place even if the exporter fails, which systemctl reports.
	systemctl try-restart shmetrics.service || true
fi
