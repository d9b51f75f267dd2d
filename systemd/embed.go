// Package systemd holds the unit file.
package systemd

import _ "embed"

// Unit is cputune.service, as the packages install it.
//
//go:embed cputune.service
var Unit string
