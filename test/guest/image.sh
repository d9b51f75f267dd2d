#!/bin/sh
# Builds the guest's disk, kernel and initrd in the directory $1.
# The cached image is keyed by this file's content.
# Debian 13, since the crun of Debian 12 refuses the OCI spec version of current runtimes.
set -eu
out=$1
root=$out/root

packages=systemd,systemd-sysv,udev,dbus,kmod,linux-image-amd64,initramfs-tools,zstd,openssh-server
packages=$packages,iproute2,procps,runc,crun,conmon,skopeo,containernetworking-plugins

# The initrd gets only what mounts the disk, and whole classes of drivers are left out: both save minutes.
mmdebstrap --mode=root --variant=apt --architectures=amd64 --include="$packages" \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	--dpkgopt='path-exclude=/usr/lib/modules/*/kernel/sound/*' \
	--dpkgopt='path-exclude=/usr/lib/modules/*/kernel/drivers/*' \
	--dpkgopt='path-include=/usr/lib/modules/*/kernel/drivers/*virtio*' \
	--dpkgopt='path-include=/usr/lib/modules/*/kernel/drivers/net/veth.ko*' \
	--dpkgopt='path-include=/usr/lib/modules/*/kernel/drivers/net/dummy.ko*' \
	--setup-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"' \
	--setup-hook='printf "MODULES=list\nRESUME=none\n" >"$1/etc/initramfs-tools/conf.d/guest"' \
	--setup-hook='mkdir -p "$1/usr/share/initramfs-tools/modules.d"' \
	--setup-hook='printf "virtio_pci\nvirtio_blk\nvirtio_console\next4\ncrc32c_generic\n" >"$1/usr/share/initramfs-tools/modules.d/guest"' \
	trixie "$root" http://deb.debian.org/debian

# Packages under test are installed whole.
rm -f "$root"/etc/dpkg/dpkg.cfg.d/99mmdebstrap
echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"

# The guest has no network. Its one way in is sshd on a serial port, whose other end is a socket in a private
# directory of the host, so root needs no password.
sed -i 's/^root:[^:]*:/root::/' "$root/etc/shadow"
printf 'PermitRootLogin yes\nPermitEmptyPasswords yes\nUsePAM no\nLoginGraceTime 0\nMaxSessions 100\n' \
	>"$root/etc/ssh/sshd_config"
cat >"$root/etc/systemd/system/serial-ssh.service" <<'UNIT'
[Unit]
Description=SSH on the serial port
Requires=dev-virtio\x2dports-ssh.device dbus.service
After=dev-virtio\x2dports-ssh.device dbus.service

[Service]
ExecStart=/usr/sbin/sshd -i
StandardInput=file:/dev/virtio-ports/ssh
StandardOutput=file:/dev/virtio-ports/ssh
StandardError=journal
RuntimeDirectory=sshd
TasksMax=infinity

[Install]
WantedBy=multi-user.target
UNIT
chroot "$root" systemctl --quiet enable serial-ssh.service
chroot "$root" systemctl --quiet mask ssh.service getty.target systemd-logind.service timers.target \
	e2scrub_reap.service cni-dhcp.service cni-dhcp.socket

mv "$root"/boot/vmlinuz-* "$out/kernel"
mv "$root"/boot/initrd.img-* "$out/initrd"
mkfs.ext4 -q -d "$root" "$out/disk" 6G
rm -rf --one-file-system "$root"
