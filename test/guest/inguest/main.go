// Command inguest runs a shell script in a fresh guest and exits with its status.
//
//	inguest [-share DIR]... SCRIPT
//
// The script starts in the current directory. That and the tests' cache are always shared, read-only.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"golang.org/x/crypto/ssh"

	"github.com/cputune/cputune/test/guest"
)

func main() {
	var shares []string
	flag.Func("share", "another `directory` for the guest to see at the same path", func(dir string) error {
		shares = append(shares, dir)
		return nil
	})
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: inguest [-share DIR]... SCRIPT")
		os.Exit(2)
	}
	err := run(flag.Arg(0), shares)
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		os.Exit(exit.ExitStatus())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "inguest:", err)
		os.Exit(1)
	}
}

func run(script string, shares []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cwd, err := os.Getwd()
	if err != nil {
		return err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	g, err := guest.Boot(ctx, os.Stderr, append(shares, cwd, filepath.Join(cache, "cputune"))...)
	if err != nil {
		return err
	}
	defer g.Close()
	script = fmt.Sprintf("cd %s\nexport XDG_CACHE_HOME=%s\n%s", guest.Quote(cwd), guest.Quote(cache), script)
	return g.Run(ctx, script, os.Stdin, os.Stdout, os.Stderr)
}
