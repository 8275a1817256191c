package main

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/goccl/goccl/gen/internal/diff"
	"github.com/goccl/goccl/gen/internal/spec"
)

// compareSpecs judges as `make spec-diff` does, but lists only the tables that users see.
func compareSpecs(t trees) (changes []change, err error) {
	before, after, err := both(t, func(root string) (map[string]spec.Table, error) {
		return spec.ReadTables(filepath.Join(root, "spec"))
	})
	if err != nil {
		return nil, err
	}
	differences, err := diff.Compare(before, after)
	for _, c := range differences {
		if !diff.IsPromised(c.Table) {
			continue
		}
		what := "added"
		if c.Field != "" {
			what = fmt.Sprintf("%s changed from %s to %s", c.Field, cmp.Or(c.Old, "nothing"), cmp.Or(c.New, "nothing"))
		} else if c.Removed {
			what = "removed"
		}
		changes = append(changes, change{fmt.Sprintf("%s.%s: %s", c.Table, c.Row, what), c.Breaking})
	}
	return changes, err
}
