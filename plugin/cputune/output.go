package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// output is the -o flag.
type output struct {
	format  string
	formats []string
}

// outputFlag adds -o, with the formats text, json and any others given.
func outputFlag(cmd *cobra.Command, others ...string) *output {
	o := &output{format: "text", formats: append([]string{"text", "json"}, others...)}
	cmd.Flags().VarP(o, "output", "o", "output format: "+strings.Join(o.formats, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions(o.formats, cobra.ShellCompDirectiveNoFileComp)))
	return o
}

func (o *output) String() string { return o.format }
func (o *output) Type() string   { return "format" }
func (o *output) json() bool     { return o.format == "json" }

func (o *output) Set(format string) error {
	if !slices.Contains(o.formats, format) {
		return fmt.Errorf("use one of %s", strings.Join(o.formats, ", "))
	}
	o.format = format
	return nil
}

func printJSON[T any](w io.Writer, data T) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(data)
}
