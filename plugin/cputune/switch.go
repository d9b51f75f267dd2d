package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cputune/cputune/pkg/daemon"
)

func disableCommand() *cobra.Command {
	return switchCommand("disable", "Restore every container's originals, and keep them until enable",
		"Disabled: every container has its originals.", daemon.Disable)
}

func enableCommand() *cobra.Command {
	return switchCommand("enable", "Apply the strategy again after disable", "Enabled.", daemon.Enable)
}

func switchCommand(name, short, done string, flip func(context.Context, daemon.Config) error) *cobra.Command {
	cfg := daemon.Defaults()
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Long:  short + ".\nIt works whether or not the daemon runs, and lasts across restarts.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flip(cmd.Context(), cfg); err != nil {
				return err
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), done)
			return err
		},
	}
	nodeFlags(cmd.Flags(), &cfg)
	return cmd
}
