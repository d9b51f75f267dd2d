// Command cputune gives containers the CFS quota, CFS burst and cpuset that a
// strategy file asks for.
package main

import (
	"errors"
	"fmt"
	"io/fs"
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

// oneArgument is cobra.ExactArgs(1), with an error that says what the argument is.
func oneArgument(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one argument: %s %s", cmd.Root().Name(), cmd.Use)
	}
	return nil
}

func main() {
	if pluginmode.Entered() {
		os.Exit(pluginmode.Main(parseOptions, runDaemon))
	}
	os.Exit(execute(rootCommand(), os.Args[1:]))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "cputune",
		Short: "CFS quota, burst and cpuset for containers, from one strategy file",
		Example: `  cputune install --restart     put it on this node
  cputune status                see what each container has, and who is throttled
  cputune validate FILE         check an edit of /etc/cputune/strategy.yaml
  cputune disable               put every original value back`,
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
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0:
		root.PrintErrf("cputune: %v; run it as root\n", err)
		return 1
	default:
		root.PrintErrf("cputune: %v\n", err)
		return 1
	}
}
