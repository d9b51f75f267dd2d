#!/bin/sh
# Starts the service, or restarts it after an upgrade. Containers keep their values.
set -e
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
if systemctl is-enabled --quiet cputune.service || systemctl is-active --quiet cputune.service; then
	systemctl restart cputune.service || echo "cputune did not start: see 'cputune doctor'" >&2
fi
