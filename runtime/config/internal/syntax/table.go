package syntax

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
)

// auto ends an entry, and leaves the larger sizes to goccl. Its rung has no name.
const auto = "auto"

func (r *reader) table(text string) (Value, error) {
	table := param.Table{}
	var entries []string
	for _, entry := range split(text, ";") {
		key, list, _ := strings.Cut(entry, ":")
		c, err := tableCase(key)
		if err == nil && table[c] != nil {
			err = errors.New("it comes twice")
		}
		if err == nil {
			table[c], err = r.rungs(c.Collective, list)
		}
		if err != nil {
			return Value{}, fmt.Errorf("in the entry for %.40q: %w", strings.TrimSpace(key), err)
		}
		entries = append(entries, formatEntry(c, table[c]))
	}
	if len(entries) == 0 {
		return Value{}, errors.New("no entries are given")
	}
	slices.Sort(entries)
	return Value{Typed: table, Text: strings.Join(entries, ";")}, nil
}

func tableCase(text string) (c param.Case, err error) {
	name, counts, _ := strings.Cut(text, "/")
	ranks, hosts, _ := strings.Cut(counts, "/")
	var known bool
	if c.Collective, known = tuning.ParseCollective(strings.TrimSpace(name)); !known {
		return c, fmt.Errorf("the collective is not one of %v", tuning.Collectives())
	}
	c.Ranks, err = strconv.Atoi(strings.TrimSpace(ranks))
	if err == nil {
		c.Hosts, err = strconv.Atoi(cmp.Or(strings.TrimSpace(hosts), "1"))
	}
	if err != nil || c.Hosts < 1 || c.Hosts > c.Ranks {
		return c, errors.New("want COLLECTIVE/RANKS or COLLECTIVE/RANKS/HOSTS, with no more hosts than ranks")
	}
	return c, nil
}

func (r *reader) rungs(c tuning.Collective, text string) (rungs []param.Rung, err error) {
	items := split(text, ",")
	for i, item := range items {
		var rung param.Rung
		from, name, sized := strings.Cut(item, "=")
		if !sized {
			name = from
		} else if rung.From, err = size(strings.TrimSpace(from), ""); err != nil {
			return nil, err
		}
		if i == 0 && rung.From > 0 || i > 0 && rung.From <= rungs[i-1].From {
			return nil, errors.New("the first name takes no size, and the others need rising ones")
		}
		if name = strings.TrimSpace(name); !strings.EqualFold(name, auto) {
			if rung.Name, err = choose(r.def.Choices, name); err == nil {
				err = checkAlgorithms(c, rung.Name)
			}
		} else if i == 0 || i+1 < len(items) {
			err = errors.New(auto + " must come last, after a name")
		}
		if err != nil {
			return nil, err
		}
		rungs = append(rungs, rung)
	}
	if len(rungs) == 0 {
		return nil, errors.New("no names are given")
	}
	return rungs, nil
}

func formatEntry(c param.Case, rungs []param.Rung) string {
	text := fmt.Sprintf("%v/%d", c.Collective, c.Ranks)
	if c.Hosts > 1 {
		text += fmt.Sprint("/", c.Hosts)
	}
	text += ":" + rungs[0].Name
	for _, rung := range rungs[1:] {
		text += "," + formatSize(rung.From) + "=" + cmp.Or(rung.Name, auto)
	}
	return text
}
