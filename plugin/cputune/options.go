package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cputune/cputune/pkg/daemon"
	"github.com/cputune/cputune/pkg/install"
	"github.com/cputune/cputune/pkg/pluginmode"
)

// parseOptions reads the flags of `run` from somewhere other than the command line.
func parseOptions(args []string) (daemon.Config, error) {
	cfg := daemon.Defaults()
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	daemonFlags(flags, &cfg)
	err := flags.Parse(args)
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("%q is not a flag of `cputune run`", flags.Arg(0))
	}
	return cfg, err
}

// installedOptions adds the flags that say where the daemon's files are. What they
// leave open comes from the plugin's options, if cputune is installed as one. Even
// with an error, the result is usable.
func installedOptions(cmd *cobra.Command) func(*install.Node) (daemon.Config, error) {
	given := daemon.Defaults()
	places := pflag.NewFlagSet("", pflag.ContinueOnError)
	nodeFlags(places, &given)
	cmd.Flags().AddFlagSet(places)
	return func(node *install.Node) (daemon.Config, error) {
		plugins := node.Plugins()
		if len(plugins) == 0 {
			return given, nil
		}
		cfg, err := pluginmode.Options(node.Root, plugins[0], func(args []string) (daemon.Config, error) {
			places.VisitAll(func(f *pflag.Flag) {
				if f.Changed {
					args = append(args, "--"+f.Name+"="+f.Value.String())
				}
			})
			return parseOptions(args)
		})
		if err != nil {
			return given, err
		}
		return cfg, nil
	}
}
