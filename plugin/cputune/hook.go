package main

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cputune/cputune/pkg/daemon"
	"github.com/cputune/cputune/pkg/install"
)

// hookCommand is what the Helm chart runs when its release is removed.
func hookCommand() *cobra.Command {
	stoppable := func(run func(ctx context.Context, cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
			defer stop()
			return run(ctx, cmd, args)
		}
	}
	cmd := &cobra.Command{Use: "hook", Short: "Steps of the Helm chart's removal", Hidden: true}
	cmd.AddCommand(&cobra.Command{
		Use:   "wait NAMESPACE DAEMONSET",
		Short: "Wait until a DaemonSet is ready on all its nodes",
		Args:  cobra.ExactArgs(2),
		RunE: stoppable(func(ctx context.Context, cmd *cobra.Command, args []string) error {
			return install.AwaitDaemonSet(ctx, args[0], args[1], cmd.OutOrStdout())
		}),
	}, &cobra.Command{
		Use:   "clear",
		Short: "Wait for SIGTERM and for the disabled daemon's end, then delete its files",
		Args:  cobra.NoArgs,
		RunE: stoppable(func(ctx context.Context, _ *cobra.Command, _ []string) error {
			<-ctx.Done()
			return install.ClearAfterDaemon(daemon.Defaults())
		}),
	})
	return cmd
}
