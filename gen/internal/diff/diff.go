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
	Removed    bool   // The whole row is gone.
	Breaking   bool
}

// promisedTables hold the names and numbers that the manual tells users to type. The other
// tables serve the implementation, except for the C interface, which `make compat` reads from its header.
var promisedTables = []string{
	"params", "paramFlags", "timeouts", "launchers", "errors", "retries",
	"dtypes", "ops", "devices", "collectives", "algorithms", "protocols", "links",
}

// ofBackend matches the start of the path of a backend's field, in a device's row.
const ofBackend = `(backend\.|otherBackends\.[^.]+\.)?`

// In those tables, programs and job scripts depend on every row, on the fields that are
// fixed, on each item of the lists that only grow, and on the flags that make a promise.
var (
	fixed = regexp.MustCompile(`^` + ofBackend + `(name|number|goName|cName|type|goType|element|size|kind|unit|format\..*)$|^aliases\..*\.(unit|prefix)$`)
	grows = regexp.MustCompile(`^` + ofBackend + `(aliases|choices|kinds)$`)
	stays = regexp.MustCompile(`^(aliases|synonyms)\.`)
	holds = regexp.MustCompile(`^(published|secret)$`)
)

// IsPromised reports whether a table holds names that users rely on.
func IsPromised(table string) bool { return slices.Contains(promisedTables, table) }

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
	promised := IsPromised(table) && !slices.Contains(before["published"], "false")
	if before == nil || after == nil {
		return []Change{{Table: table, Row: row, Old: before.summary(), New: after.summary(), Removed: after == nil, Breaking: promised && after == nil}}
	}
	for _, field := range union(before, after) {
		c := Change{Table: table, Row: row, Field: field, Old: strings.Join(before[field], ", "), New: strings.Join(after[field], ", ")}
		if c.Old == c.New {
			continue
		}
		// A launcher's fields are names of variables, though one is called size.
		c.Breaking = promised && table != "launchers" && breaks(field, before[field], after[field])
		changes = append(changes, c)
	}
	return changes
}

// breaks reports whether users would notice a change to a field of a promised row. An absent field is nil.
func breaks(field string, before, after []string) bool {
	if before == nil {
		return false
	}
	lostItem := slices.ContainsFunc(before, func(item string) bool { return !slices.Contains(after, item) })
	return fixed.MatchString(field) ||
		grows.MatchString(field) && lostItem ||
		stays.MatchString(field) && after == nil ||
		holds.MatchString(field) && before[0] == "true"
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

// add stores value under path. A struct in a list is stored under its name, if it has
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
