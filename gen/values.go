package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

// parserCommand runs the library's own parser, which gen cannot import: it is
// built on the files that gen makes.
const parserCommand = "./runtime/config/internal/canonical"

// checkValues holds every value in the spec to its parameter's parser.
func checkValues(root string, s *spec.Spec, files output.Files) error {
	type value struct{ Key, Field, Text, Err string }
	var values []value
	for _, p := range s.Params {
		values = append(values,
			value{Key: p.Name, Field: "default", Text: p.Default}, value{Key: p.Name, Field: "example", Text: p.Example},
			value{Key: p.Name, Field: "min", Text: p.Min}, value{Key: p.Name, Field: "max", Text: p.Max})
		for _, synonym := range slices.Sorted(maps.Keys(p.Synonyms)) {
			values = append(values, value{Key: p.Name, Field: "synonyms." + synonym, Text: p.Synonyms[synonym]})
		}
	}
	question, err := json.Marshal(values)
	if err != nil {
		return err
	}
	answer, err := files.Run(root, parserCommand, question)
	if err != nil {
		return err
	}
	var parsed []value
	if err := json.Unmarshal(answer, &parsed); err != nil {
		return fmt.Errorf("%s: %w", parserCommand, err)
	}
	var problems []error
	for i, v := range values {
		reason := parsed[i].Err
		if reason == "" && parsed[i].Text != v.Text {
			reason = fmt.Sprintf("write it as %q", parsed[i].Text)
		}
		if reason != "" {
			problems = append(problems, fmt.Errorf("%s: %s: %s %q: %s", spec.Find(s.Params, v.Key).Pos, v.Key, v.Field, v.Text, reason))
		}
	}
	return errors.Join(problems...)
}
