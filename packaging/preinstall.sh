#!/bin/sh
# Enables the service at a first install, which dpkg calls "install" and rpm "1",
# unless the runtime already launches cputune as a plugin.
set -e
case "$1" in install | 1) ;; *) exit 0 ;; esac
for plugin in /opt/nri/plugins/[0-9][0-9]-cputune; do
	[ ! -e "$plugin" ] || exit 0
done
mkdir -p /etc/systemd/system/multi-user.target.wants
ln -sf /usr/lib/systemd/system/cputune.service /etc/systemd/system/multi-user.target.wants/cputune.service
