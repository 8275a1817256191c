package spec

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/cuecontext"
	cueerrors "cuelang.org/go/cue/errors"
	"cuelang.org/go/cue/load"
	"cuelang.org/go/cue/token"
)

// Table is a top-level struct of the spec.
type Table struct {
	Pos  string // file:line
	Rows []Row
}

// Row is one declaration of a table, with its defaults filled in.
type Row struct {
	Entry
	JSON []byte
}

// ReadTables evaluates the CUE package in dir against its own definitions. It
// assumes no particular tables, so it also reads other revisions of the spec.
func ReadTables(dir string) (map[string]Table, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	instance := load.Instances([]string{"."}, &load.Config{Dir: dir})[0]
	if instance.Err != nil {
		return nil, positions{}.explain(instance.Err)
	}
	at, err := index(instance.Files)
	if err != nil {
		return nil, err
	}
	root := cuecontext.New().BuildInstance(instance)
	if err := root.Validate(cue.Concrete(true)); err != nil {
		return nil, at.explain(err)
	}
	fields, err := root.Fields()
	if err != nil {
		return nil, at.explain(err)
	}
	tables := map[string]Table{}
	for fields.Next() {
		name := fields.Selector().Unquoted()
		table := Table{Pos: at[[2]string{name}]}
		rows, err := fields.Value().Fields()
		if err != nil {
			return nil, fmt.Errorf("%s: %s: not a table", table.Pos, name)
		}
		for rows.Next() {
			row := Row{Entry: Entry{Name: rows.Selector().Unquoted()}}
			row.Pos = cmp.Or(at[[2]string{name, row.Name}], table.Pos)
			if row.JSON, err = rows.Value().MarshalJSON(); err != nil {
				return nil, at.explain(err)
			}
			table.Rows = append(table.Rows, row)
		}
		slices.SortStableFunc(table.Rows, inSourceOrder)
		tables[name] = table
	}
	return tables, nil
}

// inSourceOrder orders rows by file and line, which CUE does not promise.
func inSourceOrder(a, b Row) int {
	fileA, lineA, _ := strings.Cut(a.Pos, ":")
	fileB, lineB, _ := strings.Cut(b.Pos, ":")
	return cmp.Or(cmp.Compare(fileA, fileB), cmp.Compare(len(lineA), len(lineB)), cmp.Compare(lineA, lineB))
}

// positions maps {table, row} and {table, ""} to the file and line of its label.
type positions map[[2]string]string

func position(pos token.Pos) string {
	return fmt.Sprintf("spec/%s:%d", filepath.Base(pos.Filename()), pos.Line())
}

// index finds the labels. It refuses a row that is declared twice, which CUE
// would merge into one.
func index(files []*ast.File) (positions, error) {
	at := positions{}
	var v violations
	for _, file := range files {
		eachField(file.Decls, func(table string, field *ast.Field) {
			at[[2]string{table}] = cmp.Or(at[[2]string{table}], position(field.Pos()))
			rows, ok := field.Value.(*ast.StructLit)
			if !ok || strings.HasPrefix(table, "#") {
				return
			}
			eachField(rows.Elts, func(row string, field *ast.Field) {
				entry := Entry{row, position(field.Pos())}
				if first, repeated := at[[2]string{table, row}]; repeated {
					v.add(entry, "declared twice, first at %s", first)
				}
				at[[2]string{table, row}] = entry.Pos
			})
		})
	}
	return at, errors.Join(v...)
}

// eachField visits the fields that have a plain label.
func eachField(decls []ast.Decl, visit func(label string, field *ast.Field)) {
	for _, decl := range decls {
		if field, ok := decl.(*ast.Field); ok {
			if label, _, err := ast.LabelName(field.Label); err == nil {
				visit(label, field)
			}
		}
	}
}

// otherName matches CUE's error for a string other than the one that is required.
var otherName = regexp.MustCompile(`^(\S+): conflicting values "[^"]*" and ("[^"]*")$`)

// explain gives each CUE error a line that starts at the row at fault. CUE's
// own positions follow, since they may name only the definition.
func (at positions) explain(err error) error {
	var problems []error
	var disjunction []string // the path of the last one that failed
	seen := map[string]bool{}
	for _, e := range cueerrors.Errors(cueerrors.Sanitize(cueerrors.Promote(err, ""))) {
		text := cueerrors.String(e)
		if strings.HasSuffix(text, "in empty disjunction:") {
			disjunction = e.Path()
			continue // only a heading for those that follow
		}
		// CUE has an error for each of some of the names that a field allows.
		if m := otherName.FindStringSubmatch(text); m != nil && slices.Equal(e.Path(), disjunction) {
			text = fmt.Sprintf("%s: %s is not allowed here", m[1], m[2])
		}
		if seen[text] {
			continue
		}
		seen[text] = true
		var places []string
		if path := e.Path(); len(path) >= 2 {
			places = append(places, at[[2]string{path[0], strings.Trim(path[1], `"`)}])
		}
		for _, pos := range cueerrors.Positions(e) {
			if !slices.Contains(places, position(pos)) {
				places = append(places, position(pos))
			}
		}
		places = slices.DeleteFunc(places, func(place string) bool { return place == "" })
		switch len(places) {
		case 0:
			problems = append(problems, fmt.Errorf("spec: %s", text))
		case 1:
			problems = append(problems, fmt.Errorf("%s: %s", places[0], text))
		default:
			problems = append(problems, fmt.Errorf("%s: %s (see %s)", places[0], text, strings.Join(places[1:], ", ")))
		}
	}
	return errors.Join(problems...)
}
