// Package complete tells the shells what to offer for arguments and flags.
package complete

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Paths offers files and folders only where a command's help asks for them:
// by FILE or DIR in its usage line, or by `file` in a flag's text.
func Paths(cmd *cobra.Command) {
	cmd.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	switch {
	case strings.Contains(cmd.Use, "FILE"):
		cmd.ValidArgsFunction = First(files)
	case strings.Contains(cmd.Use, "DIR"):
		cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if placeholder, _ := pflag.UnquoteUsage(f); placeholder == "file" {
			Flag(cmd, f.Name, files)
		}
	})
	for _, sub := range cmd.Commands() {
		Paths(sub)
	}
}

var files = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)

// Flag registers offer as the completion of a flag's value. It panics if cmd has no such flag.
func Flag(cmd *cobra.Command, name string, offer cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, offer); err != nil {
		panic(err)
	}
}

// First returns a completion that uses offer for the first argument, and offers nothing after it.
func First(offer cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return offer(cmd, args, typed)
	}
}

// OneOf offers the choices that start with what is typed.
func OneOf(choices ...cobra.Completion) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
		for _, choice := range choices {
			if strings.HasPrefix(choice, typed) {
				offers = append(offers, choice)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// SomeOf completes the next item of a comma-separated list, leaving out the names that the list already has.
func SomeOf(names ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
		before := typed[:strings.LastIndex(typed, ",")+1]
		for _, name := range names {
			if strings.HasPrefix(before+name, typed) && !slices.Contains(strings.Split(before, ","), name) {
				offers = append(offers, before+name)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// Names returns each item's text.
func Names[T fmt.Stringer](items []T) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.String()
	}
	return names
}
