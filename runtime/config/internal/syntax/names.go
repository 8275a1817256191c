package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
)

// All stands for every choice in a list of names.
const All = "ALL"

var (
	errNoneLeft        = errors.New("it leaves nothing to choose from")
	errNoSuchAlgorithm = errors.New("has no such algorithm")
)

// split cuts text at any of the separators, and drops empty pieces.
func split(text, separators string) []string {
	var pieces []string
	for _, piece := range strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(separators, c) }) {
		piece = strings.TrimSpace(piece)
		if piece != "" {
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// choose returns the choice that name spells, in any case.
func choose(choices []string, name string) (string, error) {
	for _, choice := range choices {
		if strings.EqualFold(choice, name) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("unknown name %.40q", name)
}

// subset reads [^]NAME,... and returns the choices that it allows, in their order.
func (r *parser) subset(text string) ([]string, error) {
	text, exclude := strings.CutPrefix(strings.TrimSpace(text), "^")
	names := split(text, ", \t")
	if len(names) == 0 {
		return nil, errors.New("no names are given")
	}
	named := map[string]bool{}
	for _, name := range names {
		choice, err := choose(append([]string{All}, r.def.Choices...), name)
		switch {
		case err == nil:
			named[choice] = true
		case r.lenient:
			r.skipped = append(r.skipped, name)
		default:
			return nil, err
		}
	}
	allowed := slices.DeleteFunc(slices.Clone(r.def.Choices), func(choice string) bool {
		return (named[choice] || named[All]) == exclude
	})
	if len(allowed) == 0 {
		return nil, errNoneLeft
	}
	return allowed, nil
}

func (r *parser) list(text string) (Value, error) {
	var names []string
	var err error
	switch {
	case r.def.Parser == param.ParserKeys:
		names, err = keys(text)
	case len(r.def.Choices) > 0:
		names, err = r.subset(text)
	default:
		names = split(text, ",")
	}
	if err == nil && len(names) == 0 {
		err = errors.New("no names are given")
	}
	return Value{Typed: names, Text: strings.Join(names, ",")}, err
}

// keys reads parameter keys, and returns them sorted, or All alone.
func keys(text string) ([]string, error) {
	choices := []string{All}
	for _, def := range param.Definitions() {
		choices = append(choices, def.Key)
	}
	var names []string
	for _, name := range split(text, ", \t") {
		key, err := choose(choices, name)
		if err != nil {
			return nil, err
		}
		names = append(names, key)
	}
	if slices.Contains(names, All) {
		return []string{All}, nil
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// selection reads entries of the form [COLLECTIVE:][^]NAME,... A later entry replaces the names of its
// collective. Only the first entry may omit the collective, and it then applies to all.
func (r *parser) selection(text string) (Value, error) {
	selection := param.Selection{}
	for _, c := range tuning.Collectives() {
		selection[c] = slices.Clone(r.def.Choices)
	}
	used := false
	for i, entry := range split(text, ";") {
		collectives, names, err := r.entry(entry, i == 0)
		if r.lenient && errors.Is(err, errNoneLeft) {
			continue
		}
		if err != nil {
			return Value{}, err
		}
		for _, c := range collectives {
			selection[c], used = slices.Clone(names), true
		}
	}
	if !used && len(r.skipped) > 0 {
		return Value{}, fmt.Errorf("goccl lacks %s", strings.Join(r.skipped, ", "))
	}
	if !used {
		return Value{}, errNoneLeft
	}
	return Value{Typed: selection, Text: formatSelection(selection, r.def.Choices)}, nil
}

// entry returns the collectives that one entry is for, and the names it allows.
func (r *parser) entry(text string, first bool) ([]tuning.Collective, []string, error) {
	prefix, list, found := strings.Cut(text, ":")
	if !found {
		if !first {
			return nil, nil, errors.New("only the first entry may lack a collective")
		}
		names, err := r.subset(text)
		return tuning.Collectives(), names, err
	}
	prefix = strings.TrimSpace(prefix)
	c, ok := tuning.ParseCollective(prefix)
	if !ok && r.lenient {
		r.skipped = append(r.skipped, prefix)
		return nil, nil, nil
	}
	if !ok {
		return nil, nil, fmt.Errorf("unknown collective %.40q, not one of %v", prefix, tuning.Collectives())
	}
	names, err := r.subset(list)
	if err == nil {
		err = checkAlgorithms(c, names...)
	}
	if errors.Is(err, errNoSuchAlgorithm) && r.lenient {
		r.skipped = append(r.skipped, strings.TrimSpace(text))
		return nil, nil, nil
	}
	return []tuning.Collective{c}, names, err
}

// checkAlgorithms returns an error if every name is an algorithm that the collective c does not have.
func checkAlgorithms(c tuning.Collective, names ...string) error {
	for _, name := range names {
		if a, ok := tuning.ParseAlgorithm(name); !ok || slices.Contains(c.Algorithms(), a) {
			return nil
		}
	}
	if len(c.Algorithms()) == 0 {
		return fmt.Errorf("%v %w: it has none to choose from", c, errNoSuchAlgorithm)
	}
	return fmt.Errorf("%v %w: it has %v", c, errNoSuchAlgorithm, c.Algorithms())
}

// formatSelection writes the canonical text of a selection: the list for all collectives, and then an entry for
// each collective whose list differs. It omits the first list if that allows every choice and entries follow.
func formatSelection(selection param.Selection, choices []string) string {
	general := selection[tuning.Split] // Split has no algorithms, so it always has the general list
	var entries []string
	for _, c := range tuning.Collectives() {
		if !slices.Equal(selection[c], general) {
			entries = append(entries, c.String()+":"+strings.Join(selection[c], ","))
		}
	}
	if len(entries) == 0 || len(general) < len(choices) {
		entries = slices.Insert(entries, 0, strings.Join(general, ","))
	}
	return strings.Join(entries, ";")
}
