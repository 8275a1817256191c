package bootstrap

import (
	"maps"
	"slices"
)

// resolveAliases returns the keys of the must-agree parameters on which the ranks agree
// only without their aliases. It changes the ranks' agreed values to those without.
func resolveAliases(joins []join) (ignored []string) {
	fromAlias := map[string]string{}
	for _, j := range joins {
		maps.Copy(fromAlias, j.Capabilities.Fallback)
	}
	for _, key := range slices.Sorted(maps.Keys(fromAlias)) {
		with, without := map[string]bool{}, map[string]bool{}
		for _, j := range joins {
			with[j.Capabilities.Agreed[key]] = true
			without[j.Capabilities.withoutAlias(key)] = true
		}
		if len(with) == 1 || len(without) > 1 {
			continue
		}
		ignored = append(ignored, key)
		for _, j := range joins {
			if j.Capabilities.Agreed != nil {
				j.Capabilities.Agreed[key] = j.Capabilities.withoutAlias(key)
			}
		}
	}
	return ignored
}

// withoutAlias returns the value that a must-agree parameter has if its alias is ignored.
func (c *Capabilities) withoutAlias(key string) string {
	if value, fromAlias := c.Fallback[key]; fromAlias {
		return value
	}
	return c.Agreed[key]
}
