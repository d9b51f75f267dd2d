#!/bin/sh
# Restores the originals before a removal, which dpkg calls "remove" and rpm "0",
# but not before an upgrade. If that fails, the package stays.
set -e
case "$1" in remove | 0) /usr/bin/cputune uninstall ;; esac
