package comm

import (
	"errors"
	"slices"
	"sync"

	"github.com/goccl/goccl/runtime/config"
)

// warned holds the aliases that have been reported as ignored.
var warned sync.Map

// warnIgnored says, once in a process, that init goes on without an alias.
func warnIgnored(values *config.Values, alias string, why error) {
	if _, before := warned.LoadOrStore(alias, true); !before {
		logOf(values).Warn("ignoring " + alias + ", which goccl cannot use: " + why.Error())
	}
}

// ignoreAlias returns the values without an alias that cannot be used, and warns of it.
// The alias may be meant for another library in the same job, so it must not fail init.
func ignoreAlias(values *config.Values, alias string, why error) (*config.Values, error) {
	warnIgnored(values, alias, why)
	return values.Without(alias)
}

// aliasSubsets returns each non-empty set of the aliases that gave the keys their values. No set comes before a subset of it.
func aliasSubsets(values *config.Values, keys []string) [][]string {
	subsets := [][]string{nil}
	for _, key := range keys {
		alias := values.Alias(key)
		if alias == "" {
			continue
		}
		for _, subset := range slices.Clone(subsets) {
			subsets = append(subsets, slices.Concat(subset, []string{alias}))
		}
	}
	return subsets[1:]
}

// fallbacks returns, by key, the text that each must-agree parameter that an alias gave has without it.
func fallbacks(values *config.Values) map[string]string {
	texts := map[string]string{}
	for key := range agreed(values) {
		alias := values.Alias(key)
		if alias == "" {
			continue
		}
		// If the alias hides a bad value, the rank cannot do without it.
		if reduced, err := values.Without(alias); err == nil {
			texts[key] = agreed(reduced)[key]
		}
	}
	return texts
}

var errAliasDiffers = errors.New("its value is not the same on all ranks")

// ignoreDifferingAliases returns the values without the aliases of the given keys.
func ignoreDifferingAliases(values *config.Values, keys []string) (*config.Values, error) {
	for _, key := range keys {
		alias := values.Alias(key)
		if alias == "" {
			continue
		}
		var err error
		values, err = ignoreAlias(values, alias, errAliasDiffers)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}
