package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Load reads and validates the CUE package in dir. Each violation is a line
// that starts with its file and line.
func Load(dir string) (*Spec, error) {
	tables, err := ReadTables(dir)
	if err != nil {
		return nil, err
	}
	s := new(Spec)
	problems := []error{
		decode(tables, "dtypes", &s.DTypes),
		decode(tables, "ops", &s.Ops),
		decode(tables, "errors", &s.Errors),
		decode(tables, "retries", &s.Retries),
		decode(tables, "devices", &s.Devices),
		decode(tables, "functions", &s.Functions),
		decode(tables, "vendors", &s.Vendors),
		decode(tables, "tiers", &s.Tiers),
		decode(tables, "protocols", &s.Protocols),
		decode(tables, "algorithms", &s.Algorithms),
		decode(tables, "collectives", &s.Collectives),
		decode(tables, "links", &s.Links),
		decode(tables, "thresholds", &s.Thresholds),
		decode(tables, "timeouts", &s.Timeouts),
		decode(tables, "paramTypes", &s.ParamTypes),
		decode(tables, "parsers", &s.Parsers),
		decode(tables, "paramFlags", &s.ParamFlags),
		decode(tables, "params", &s.Params),
		decode(tables, "launchers", &s.Launchers),
		decode(tables, "versions", &s.Versions),
		decode(tables, "cFunctions", &s.CFunctions),
		decode(tables, "cConstants", &s.CConstants),
	}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		problems = append(problems, fmt.Errorf("%s: %s: the generator knows no such table", tables[name].Pos, name))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	// Links are spread over files, whose names should not decide their order.
	slices.SortStableFunc(s.Links, func(a, b Link) int { return a.Number - b.Number })
	if err := s.check(); err != nil {
		return nil, err
	}
	return s, nil
}

// decode moves the rows of the named table from tables to list.
func decode[T any, P interface {
	*T
	entry() *Entry
}](tables map[string]Table, name string, list *[]T) error {
	table := tables[name]
	delete(tables, name)
	if len(table.Rows) == 0 {
		return fmt.Errorf("spec: table %s is missing or empty", name)
	}
	for _, row := range table.Rows {
		var item T
		if err := json.Unmarshal(row.JSON, &item); err != nil {
			return fmt.Errorf("%s: %s: %w", row.Pos, row.Name, err)
		}
		*P(&item).entry() = row.Entry
		*list = append(*list, item)
	}
	return nil
}
