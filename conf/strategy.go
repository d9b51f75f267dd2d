// Package conf embeds the files that `cputune install` puts on a node.
package conf

import _ "embed"

// Strategy is the default strategy.
//
//go:embed strategy.yaml
var Strategy string
