#!/bin/sh
# Prints the man page. Its commands are the help of the cputune binary $1.
set -eu
cputune=$1

cat <<'ROFF'
.TH CPUTUNE 1 "" cputune
.SH NAME
cputune \- CFS quota, burst and cpuset for containers, from one strategy file
.SH SYNOPSIS
.B cputune
.I command
.RI [ flags ]
.SH DESCRIPTION
.B cputune
is an NRI plugin for containerd and CRI\-O.
It gives containers the CPU settings that a local strategy file asks for,
before their first instruction, and follows that file as it changes.
.SH COMMANDS
ROFF
for command in $("$cputune" __complete '' 2>/dev/null | cut -f1 | grep -v -e '^:' -e '^help$'); do
	printf '.SS %s\n.nf\n' "$command"
	"$cputune" "$command" --help | sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e 's/^/\\\&/'
	printf '.fi\n'
done
cat <<'ROFF'
.SH FILES
.TP
.I /etc/cputune/strategy.yaml
The strategy, followed by
.I strategy.d/*.yaml
beside it.
.TP
.I /etc/default/cputune
CPUTUNE_OPTIONS, the flags of the systemd service.
.TP
.IR /etc/nri/conf.d/cputune.conf ", " /var/log/cputune.log
The flags and the log, when the runtime launches cputune as a plugin.
.TP
.I /run/cputune
The record of original values, and the control socket.
.TP
.I /var/lib/cputune
The last good strategy, the off switch, and the record of what
.B install
added.
.SH EXIT STATUS
0 if all is well, 1 for a finding or a failure, 2 for a wrong call.
ROFF
