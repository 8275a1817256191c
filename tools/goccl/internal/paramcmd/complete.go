package paramcmd

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/tools/goccl/internal/complete"
)

// completeKey offers the published keys, or with --all every key. If none fits, it offers their aliases.
func completeKey(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	private, _ := cmd.Flags().GetBool("all")
	var keys, aliases []cobra.Completion
	for _, d := range param.Definitions() {
		if !private && d.Flags&param.FlagPublished == 0 {
			continue
		}
		summary, _, _ := strings.Cut(d.Description, ". ")
		keys = append(keys, cobra.CompletionWithDesc(d.Key, strings.TrimSuffix(summary, ".")))
		for _, alias := range d.Aliases {
			aliases = append(aliases, cobra.CompletionWithDesc(alias.Name, "alias of "+d.Key))
		}
	}
	if offers, directive := complete.OneOf(keys...)(cmd, args, typed); len(offers) > 0 {
		return offers, directive
	}
	return complete.OneOf(aliases...)(cmd, args, typed)
}
