package diff

import (
	"fmt"
	"strings"
)

// Markdown describes changes for a pull request, the breaking ones first.
func Markdown(changes []Change) string {
	var breaking, compatible strings.Builder
	escape := strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`, "~", `\~`, "\n", " ").Replace
	for _, c := range changes {
		section, what := &compatible, "`"+c.Field+"`"
		if c.Breaking {
			section = &breaking
		}
		switch {
		case c.Removed:
			what = "removed"
		case c.Field == "":
			what = "added"
		}
		fmt.Fprintf(section, "| %s | `%s` | %s | %s | %s |\n", c.Table, c.Row, what, escape(c.Old), escape(c.New))
	}
	const columns = "\n\n| Table | Row | Change | Before | After |\n|---|---|---|---|---|\n"
	text := "## Changes to the spec\n"
	if breaking.Len() > 0 {
		text += "\n### Breaking" + columns + breaking.String()
	}
	if compatible.Len() > 0 {
		text += "\n### Compatible" + columns + compatible.String()
	}
	if len(changes) == 0 {
		text += "\nNone.\n"
	}
	return text
}
