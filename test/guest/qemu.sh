#!/bin/sh
# Unpacks Debian 13's QEMU with its libraries in the directory $1, and writes $1/qemu to run it.
# QEMU before 8.1 can run stale code while the guest's kernel patches itself, which ends in a panic.
set -eu
out=$1

mmdebstrap --mode=root --variant=extract --architectures=amd64 --include=qemu-system-x86 \
	trixie "$out/root" http://deb.debian.org/debian

cat >"$out/qemu" <<'RUN'
#!/bin/sh
usr=$(dirname "$0")/root/usr
lib=$usr/lib/x86_64-linux-gnu
QEMU_MODULE_DIR=$lib/qemu exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" \
	"$usr/bin/qemu-system-x86_64" -L "$usr/share/qemu" -L "$usr/share/seabios" "$@"
RUN
chmod +x "$out/qemu"
