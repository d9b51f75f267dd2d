package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"syscall"
	"time"

	"github.com/cputune/cputune/pkg/report"
)

// ErrNotRunning means that no daemon listens in the run directory.
var ErrNotRunning = errors.New("the daemon is not running")

var errNotRoot = errors.New("only root may use the control socket")

// Client calls the daemon whose run directory is RunDir.
type Client struct {
	RunDir string
}

// Status implements Handler.
func (c Client) Status(q report.Query) (report.Status, error) {
	return c.call(context.Background(), request{Status: &q})
}

// Reload implements Handler.
func (c Client) Reload(ctx context.Context) error {
	_, err := c.call(ctx, request{Reload: true})
	return err
}

func (c Client) call(ctx context.Context, req request) (report.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	path := Socket(c.RunDir)
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return report.Status{}, fmt.Errorf("%w: nothing listens on %s", ErrNotRunning, path)
	case errors.Is(err, fs.ErrPermission):
		return report.Status{}, fmt.Errorf("%s: %w", path, errNotRoot)
	case err != nil:
		return report.Status{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	// A daemon that refuses the request answers without reading all of it,
	// and its answer says more than the broken pipe.
	sendErr := json.NewEncoder(conn).Encode(req)
	var res response
	if err := json.NewDecoder(conn).Decode(&res); err != nil {
		return report.Status{}, fmt.Errorf("the daemon on %s did not answer: %w", path, cmp.Or(ctx.Err(), sendErr, err))
	}
	if res.Error != "" {
		return report.Status{}, errors.New(res.Error)
	}
	return res.Status, nil
}
