package node

import "errors"

func newSlices() (podCgroups, error) {
	return nil, errors.New("the harness cannot make systemd slices yet")
}
