#!/bin/sh
set -e
case "$1" in
abort-install) rm -f /etc/systemd/system/multi-user.target.wants/cputune.service ;;
purge) rm -rf /var/lib/cputune ;;
remove | 0) [ ! -d /run/systemd/system ] || systemctl daemon-reload ;;
esac
