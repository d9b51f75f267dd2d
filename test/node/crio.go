package node

import "errors"

func newCRIO(Options) (containerRuntime, error) {
	return nil, errors.New("the harness cannot start CRI-O yet")
}
