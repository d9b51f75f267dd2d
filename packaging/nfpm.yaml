# The deb and the rpm. dist.sh sets the variables. STAGE holds the tarball's files.
name: cputune
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
arch: ${GOARCH}
section: admin
maintainer: The cputune project
license: Apache-2.0
umask: 0o022
description: |-
  CFS quota, burst and cpuset for containers
  An NRI plugin for containerd and CRI-O that gives containers the CPU settings
  that a local strategy file asks for, and follows that file as it changes.
contents:
  - {src: "${STAGE}/cputune", dst: /usr/bin/cputune, expand: true}
  - {src: systemd/cputune.service, dst: /usr/lib/systemd/system/cputune.service}
  - {dst: /etc/cputune, type: dir}
  - {dst: /etc/cputune/strategy.d, type: dir}
  - {src: conf/strategy.yaml, dst: /etc/cputune/strategy.yaml, type: config|noreplace}
  - {src: "${STAGE}/man/cputune.1.gz", dst: /usr/share/man/man1/cputune.1.gz, expand: true}
  - {src: "${STAGE}/completions/bash", dst: /usr/share/bash-completion/completions/cputune, expand: true}
  - {src: "${STAGE}/completions/fish", dst: /usr/share/fish/vendor_completions.d/cputune.fish, expand: true}
  - {src: "${STAGE}/completions/zsh", dst: /usr/share/zsh/vendor-completions/_cputune, expand: true, packager: deb}
  - {src: "${STAGE}/completions/zsh", dst: /usr/share/zsh/site-functions/_cputune, expand: true, packager: rpm}
  - {dst: /usr/share/doc/cputune, type: dir}
  - {src: LICENSE, dst: /usr/share/doc/cputune/copyright}
  - {src: conf/examples, dst: /usr/share/doc/cputune/examples, type: tree}
scripts:
  preinstall: packaging/preinstall.sh
  postinstall: packaging/postinstall.sh
  preremove: packaging/preremove.sh
  postremove: packaging/postremove.sh
