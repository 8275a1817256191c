package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
	cueerrors "cuelang.org/go/cue/errors"
	"cuelang.org/go/cue/load"
)

// Load reads and validates the CUE package in dir.
func Load(dir string) (*Spec, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	instance := load.Instances([]string{"."}, &load.Config{Dir: dir})[0]
	if instance.Err != nil {
		return nil, explain(instance.Err, dir)
	}
	root := cuecontext.New().BuildInstance(instance)
	if err := root.Validate(cue.Concrete(true)); err != nil {
		return nil, explain(err, dir)
	}
	s := new(Spec)
	if err := errors.Join(
		decode(root, "dtypes", &s.DTypes),
		decode(root, "ops", &s.Ops),
		decode(root, "errors", &s.Errors),
		decode(root, "tiers", &s.Tiers),
		decode(root, "protocols", &s.Protocols),
		decode(root, "algorithms", &s.Algorithms),
		decode(root, "collectives", &s.Collectives),
		decode(root, "links", &s.Links),
		decode(root, "thresholds", &s.Thresholds),
		decode(root, "timeouts", &s.Timeouts),
		decode(root, "paramTypes", &s.ParamTypes),
		decode(root, "parsers", &s.Parsers),
		decode(root, "paramFlags", &s.ParamFlags),
		decode(root, "params", &s.Params),
		decode(root, "launchers", &s.Launchers),
	); err != nil {
		return nil, err
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	return s, nil
}

// explain spells out every CUE error with its files and lines.
func explain(err error, dir string) error {
	return errors.New(cueerrors.Details(err, &cueerrors.Config{Cwd: filepath.Dir(dir)}))
}

// decode appends each field of the named struct to list.
func decode[T any, P interface {
	*T
	entry() *Entry
}](root cue.Value, name string, list *[]T) error {
	fields, err := root.LookupPath(cue.MakePath(cue.Str(name))).Fields()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for fields.Next() {
		pos := fields.Value().Pos()
		entry := Entry{
			Name: fields.Selector().Unquoted(),
			Pos:  fmt.Sprintf("spec/%s:%d", filepath.Base(pos.Filename()), pos.Line()),
		}
		var item T
		text, err := fields.Value().MarshalJSON()
		if err == nil {
			err = json.Unmarshal(text, &item)
		}
		if err != nil {
			return fmt.Errorf("%s: %s: %w", entry.Pos, entry.Name, err)
		}
		*P(&item).entry() = entry
		*list = append(*list, item)
	}
	return nil
}
