package tunecmd

import (
	"github.com/spf13/cobra"

	"github.com/goccl/goccl/tools/goccl/internal/complete"
)

// WithCompletion has the shells offer the values of the command's flags.
func WithCompletion(cmd *cobra.Command) *cobra.Command {
	complete.Flag(cmd, "collectives", complete.SomeOf(complete.Names(tunable())...))
	return cmd
}
