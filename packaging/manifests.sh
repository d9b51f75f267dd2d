#!/bin/sh
# Writes the plain manifests, which are the chart with its default values, to the folder $1.
set -eu
render() {
	echo "# Made from conf/chart by \`make manifests\`."
	helm template cputune conf/chart --namespace kube-system "$@"
}
render --no-hooks >"$1/cputune.yaml"
render --show-only templates/restore.yaml >"$1/restore.yaml"
