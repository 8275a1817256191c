// Package diff compares two revisions of the spec.
package diff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/goccl/goccl/gen/internal/spec"
)

// Change is a row that was added or removed, or one field of a row that changed.
type Change struct {
	Table, Row string
	Field      string // "" for the row as a whole
	Old, New   string // "" if absent; for a whole row, a summary
	Breaking   bool
}

// Programs and job scripts depend on every row, on the fields that are fixed,
// on each item of the lists that only grow, and on the flags that make a promise.
var (
	fixed = regexp.MustCompile(`^(backend\.)?(name|number|goName|cName|type|goType|element|size|kind|unit|format\..*)$|^aliases\..*\.(unit|prefix)$`)
	grows = regexp.MustCompile(`^(backend\.)?(aliases|choices)$`)
	stays = regexp.MustCompile(`^(aliases|synonyms)\.`)
	holds = regexp.MustCompile(`^(published|secret)$`)
)

// Compare lists the changes from before to after, by table and row.
func Compare(before, after map[string]spec.Table) ([]Change, error) {
	var changes []Change
	for _, table := range union(before, after) {
		oldRows, err := flatten(before[table])
		if err != nil {
			return nil, err
		}
		newRows, err := flatten(after[table])
		if err != nil {
			return nil, err
		}
		for _, row := range union(oldRows, newRows) {
			changes = append(changes, compareRow(table, row, oldRows[row], newRows[row])...)
		}
	}
	return changes, nil
}

func compareRow(table, row string, before, after fields) (changes []Change) {
	if before == nil || after == nil {
		return []Change{{table, row, "", before.summary(), after.summary(), after == nil}}
	}
	for _, field := range union(before, after) {
		old, had := before[field]
		now, has := after[field]
		c := Change{Table: table, Row: row, Field: field, Old: strings.Join(old, ", "), New: strings.Join(now, ", ")}
		if c.Old == c.New {
			continue
		}
		lost := slices.ContainsFunc(old, func(item string) bool { return !slices.Contains(now, item) })
		// A launcher's size is a list of variables, not a width.
		c.Breaking = had && table != "launchers" &&
			(fixed.MatchString(field) || grows.MatchString(field) && lost || stays.MatchString(field) && !has ||
				holds.MatchString(field) && c.Old == "true")
		changes = append(changes, c)
	}
	return changes
}

func union[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// fields maps a row's dotted paths to a value, or to a list of them.
type fields map[string][]string

func flatten(table spec.Table) (map[string]fields, error) {
	rows := map[string]fields{}
	for _, row := range table.Rows {
		decoder := json.NewDecoder(bytes.NewReader(row.JSON))
		decoder.UseNumber()
		var value any
		if err := decoder.Decode(&value); err != nil {
			return nil, fmt.Errorf("%s: %w", row.Pos, err)
		}
		rows[row.Name] = fields{}
		rows[row.Name].add("", value)
	}
	return rows, nil
}

// add files value under path. A struct in a list goes by its name, if it has
// one, so that inserting an item does not change the others.
func (f fields) add(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			f.add(strings.TrimPrefix(path+"."+name, "."), field)
		}
	case []any:
		for i, item := range value {
			record, ok := item.(map[string]any)
			if !ok {
				f.add(path, item)
				continue
			}
			label := fmt.Sprint(i)
			if name, ok := record["name"].(string); ok {
				label = name
				f.add(path, name)
				delete(record, "name")
			}
			f.add(path+"."+label, record)
		}
	default:
		f[path] = append(f[path], fmt.Sprint(value))
	}
}

// summary returns the fields that say something, or "" for an absent row.
func (f fields) summary() string {
	var parts []string
	for _, field := range slices.Sorted(maps.Keys(f)) {
		if text := strings.Join(f[field], ", "); text != "" && text != "false" {
			parts = append(parts, field+": "+text)
		}
	}
	return strings.Join(parts, "; ")
}
