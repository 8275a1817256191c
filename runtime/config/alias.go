package config

import (
	"slices"

	"github.com/goccl/goccl/generated/param"
)

// readsAlias reports whether an alias counts in the given kind of source.
// An option is meant for goccl, whichever library's name it has.
func (r *reading) readsAlias(alias param.Alias, kind SourceKind) bool {
	if slices.Contains(r.ignored, alias.Name) {
		return false
	}
	return kind == FromOption || slices.Contains(r.libraries, alias.Library)
}

// Alias returns the alias that gave a parameter its value, or "" if none did.
func (v *Values) Alias(key string) string {
	setting, _ := v.Lookup(key) // an unknown key has no alias
	isSource := func(alias param.Alias) bool { return alias.Name == setting.Source.Alias }
	if slices.ContainsFunc(setting.Aliases, isSource) {
		return setting.Source.Alias
	}
	return ""
}

// Without reads all sources again, with the same options, as if the named aliases were unset.
func (v *Values) Without(aliases ...string) (*Values, error) {
	if err := v.check(); err != nil {
		return nil, err
	}
	return v.load(v.options, slices.Concat(v.ignored, aliases))
}
