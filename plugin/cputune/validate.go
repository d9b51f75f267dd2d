package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cputune/cputune/pkg/strategy"
)

// validation is what `validate -o json` prints.
type validation struct {
	Valid     bool              `json:"valid"`
	Hash      string            `json:"hash,omitempty"`
	Files     []string          `json:"files"`
	Documents int               `json:"documents"`
	Rules     int               `json:"rules"`
	Problems  strategy.Problems `json:"problems"`
	Warnings  strategy.Problems `json:"warnings"`
}

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a strategy file, and name every mistake with its remedy",
		Long: `Check a strategy file and the drop-ins in strategy.d beside it, for all nodes.
It needs no daemon. FILE may be - for standard input.

A file in a folder named strategy.d is checked as a drop-in: together with
../strategy.yaml and the other drop-ins if they are there, or else alone.

The exit status is 1 if there is a mistake. Warnings leave it 0.`,
		Example: `  cputune validate /etc/cputune/strategy.yaml
  cputune validate --drop-in 20-web.yaml`,
		Args: cobra.ExactArgs(1),
	}
	out := outputFlag(cmd)
	dropIn := cmd.Flags().Bool("drop-in", false, "check FILE alone, as a drop-in")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, alone, err := filesToValidate(args[0], *dropIn, cmd.InOrStdin())
		if err != nil {
			return err
		}
		summary, err := strategy.Check(files, alone)
		problems, _ := errors.AsType[strategy.Problems](err)
		v := validation{
			Valid: err == nil, Documents: summary.Documents, Rules: summary.Rules,
			Problems: append(strategy.Problems{}, problems...), Warnings: append(strategy.Problems{}, summary.Warnings...),
		}
		for _, file := range files {
			v.Files = append(v.Files, file.Path)
		}
		if v.Valid && !alone {
			v.Hash = strategy.Hash(files)
		}
		if out.json() {
			err = printJSON(cmd.OutOrStdout(), v)
		} else {
			err = v.print(cmd.OutOrStdout())
		}
		if err == nil && !v.Valid {
			return errFinding
		}
		return err
	}
	return cmd
}

// filesToValidate returns the files that path is checked with, and whether it
// is a drop-in without its main file.
func filesToValidate(path string, dropIn bool, stdin io.Reader) (files []strategy.File, alone bool, err error) {
	file, regular, err := readInput(path, stdin)
	if err != nil || dropIn || !regular {
		return []strategy.File{file}, dropIn, err
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, false, err
	}
	if filepath.Base(filepath.Dir(abs)) != strategy.DropInDir {
		files, err = strategy.Read(path)
		return files, false, err
	}
	main := filepath.Join(filepath.Dir(path), "..", "strategy.yaml")
	if _, err := os.Stat(main); err != nil {
		return []strategy.File{file}, true, nil
	}
	files, err = strategy.Read(main)
	if err == nil && !slices.ContainsFunc(files[1:], func(f strategy.File) bool { return filepath.Base(f.Path) == filepath.Base(path) }) {
		err = fmt.Errorf("%s is never read: a drop-in's name ends in .yaml, .yml or .json, and does not start with a dot", path)
	}
	return files, false, err
}

// readInput reads a command's FILE, which may be a pipe, or - for stdin.
func readInput(path string, stdin io.Reader) (file strategy.File, regular bool, err error) {
	if path == "-" {
		file, err = strategy.ReadFrom("stdin", stdin)
		return file, false, err
	}
	f, err := os.Open(path)
	if err != nil {
		return file, false, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return file, false, err
	}
	file, err = strategy.ReadFrom(path, f)
	return file, info.Mode().IsRegular(), err
}

func (v validation) print(w io.Writer) error {
	if !v.Valid {
		_, err := fmt.Fprintf(w, "%v\nnot valid: %s\n", v.Problems, counted(len(v.Problems), "problem"))
		return err
	}
	for _, warning := range v.Warnings {
		fmt.Fprintln(w, "warning:", warning)
	}
	summary := fmt.Sprintf("valid: %s in %s", counted(v.Rules, "rule"), counted(len(v.Files), "file"))
	if v.Hash != "" {
		summary += ", hash " + v.Hash
	}
	_, err := fmt.Fprintln(w, summary)
	return err
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
