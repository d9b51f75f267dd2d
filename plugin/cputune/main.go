// Command cputune gives containers the CFS quota, CFS burst and cpuset that a
// strategy file asks for.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/cputune/cputune/pkg/pluginmode"
)

// errFinding ends a command that has already printed what is wrong.
var errFinding = errors.New("finding")

// usageError is a wrong call that only the command itself can notice.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func main() {
	if pluginmode.Entered() {
		os.Exit(pluginmode.Main(parseOptions, runDaemon))
	}
	os.Exit(execute(rootCommand(), os.Args[1:]))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "cputune",
		Short:         "CFS quota, burst and cpuset for containers, from one strategy file",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		validateCommand(),
		runCommand(),
		disableCommand(),
		enableCommand(),
		statusCommand(),
		explainCommand(),
		planCommand(),
		reserveCommand(),
		doctorCommand(),
		installCommand(),
		uninstallCommand(),
		hookCommand(),
		importCommand(),
		versionCommand(),
	)
	return root
}

// execute returns the exit status: 0 fine, 1 a finding or failure, 2 a wrong call.
func execute(root *cobra.Command, args []string) int {
	// Cobra checks flags and arguments before it runs this hook.
	called := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		called = err == nil
		return err
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errFinding):
		return 1
	case !called || errors.As(err, new(usageError)):
		root.PrintErrf("cputune: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		return 2
	default:
		root.PrintErrf("cputune: %v\n", err)
		return 1
	}
}
