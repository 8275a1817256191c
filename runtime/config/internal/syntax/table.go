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

// auto ends an entry, and leaves the larger sizes to goccl. Its threshold has an empty name.
const auto = "auto"

// table reads a tuning table: entries of the form CASE:NAME,SIZE=NAME,... with semicolons between them.
func (r *parser) table(text string) (Value, error) {
	table := param.Table{}
	var entries []string
	for _, entry := range split(text, ";") {
		key, list, _ := strings.Cut(entry, ":")
		c, err := tableCase(key)
		if err == nil && table[c] != nil {
			err = errors.New("it comes twice")
		}
		if err == nil {
			table[c], err = r.thresholds(c.Collective, list)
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

// tableCase reads COLLECTIVE/RANKS or COLLECTIVE/RANKS/HOSTS.
func tableCase(text string) (c param.Case, err error) {
	name, counts, _ := strings.Cut(text, "/")
	ranks, hosts, _ := strings.Cut(counts, "/")
	var known bool
	c.Collective, known = tuning.ParseCollective(strings.TrimSpace(name))
	if !known {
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

// thresholds reads NAME,SIZE=NAME,... Each name applies from its size up to the next.
func (r *parser) thresholds(c tuning.Collective, text string) (thresholds []param.Rung, err error) {
	items := split(text, ",")
	for i, item := range items {
		var threshold param.Rung
		name := item
		if from, rest, sized := strings.Cut(item, "="); sized {
			name = strings.TrimSpace(rest)
			if threshold.From, err = size(strings.TrimSpace(from), ""); err != nil {
				return nil, err
			}
		}
		if i == 0 && threshold.From > 0 || i > 0 && threshold.From <= thresholds[i-1].From {
			return nil, errors.New("the first name takes no size, and the others need rising ones")
		}
		if strings.EqualFold(name, auto) {
			if i == 0 || i+1 < len(items) {
				return nil, errors.New(auto + " must come last, after a name")
			}
		} else {
			if threshold.Name, err = choose(r.def.Choices, name); err != nil {
				return nil, err
			}
			if err := checkAlgorithms(c, threshold.Name); err != nil {
				return nil, err
			}
		}
		thresholds = append(thresholds, threshold)
	}
	if len(thresholds) == 0 {
		return nil, errors.New("no names are given")
	}
	return thresholds, nil
}

func formatEntry(c param.Case, thresholds []param.Rung) string {
	text := fmt.Sprintf("%v/%d", c.Collective, c.Ranks)
	if c.Hosts > 1 {
		text += fmt.Sprint("/", c.Hosts)
	}
	text += ":" + thresholds[0].Name
	for _, threshold := range thresholds[1:] {
		text += "," + formatSize(threshold.From) + "=" + cmp.Or(threshold.Name, auto)
	}
	return text
}
