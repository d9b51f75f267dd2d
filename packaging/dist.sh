#!/bin/sh
# Fills $DIST with a tarball, a deb and an rpm for each of $ARCHES, and their checksums.
# `make dist` runs it from the top of the checkout, once it has built the binaries.
set -eu
umask 022

# A package's version starts with a digit and has no dash; "~" sorts before a release.
case $VERSION in
v[0-9]*) PACKAGE_VERSION=$(echo "${VERSION#v}" | sed -E 's/-([0-9]+-g|dirty)/+\1/; s/^([0-9.]+)-/\1~/; s/-/./g') ;;
*) PACKAGE_VERSION=0.0.0+$(echo "$VERSION" | tr - .) ;;
esac
export PACKAGE_VERSION

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -trimpath -o "$work/cputune" ./plugin/cputune # one that runs here, for its help
nfpm=$(go -C tools/dist tool -n nfpm)
mkdir -p "$DIST"
rm -f "$DIST"/cputune_*.tar.gz "$DIST"/cputune_*.deb "$DIST"/cputune-*.rpm

for GOARCH in $ARCHES; do
	name=cputune_${PACKAGE_VERSION}_linux_$GOARCH
	STAGE=$work/$name
	mkdir -p "$STAGE/man" "$STAGE/completions"
	cp -R LICENSE README.md docs conf systemd "bin/linux-$GOARCH/cputune" "$STAGE"
	find "$STAGE" -name '*.go' -delete
	packaging/man.sh "$work/cputune" >"$STAGE/man/cputune.1"
	gzip -9n "$STAGE/man/cputune.1"
	for shell in bash zsh fish; do
		"$work/cputune" completion $shell >"$STAGE/completions/$shell"
	done
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -czf "$DIST/$name.tar.gz" "$name"
	for packager in deb rpm; do
		GOARCH=$GOARCH STAGE=$STAGE "$nfpm" package --config packaging/nfpm.yaml --packager $packager --target "$DIST"
	done
done

cd "$DIST"
sha256sum cputune* >SHA256SUMS
