package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config/internal/syntax"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
)

// hidden stands for the value of a secret.
const hidden = "<hidden>"

// reading is one pass over the sources, on one goroutine.
type reading struct {
	*registry
	options  map[string]string // by key or alias, in upper case
	env      environment
	files    []layer
	messages []message // not logged yet

	libraries []string // the libraries whose aliases count
	ignored   []string // aliases that count as unset
}

type message struct {
	warns bool
	text  string
}

// setting is a parameter's value and where it came from. With an error, Typed
// is the type's zero, and Text is as it was given unless that was shell syntax.
type setting struct {
	syntax.Value
	source Source
	err    error
}

// read starts a pass. The caller must call flush when it is done.
func (r *registry) read(options map[string]string) (*reading, error) {
	pass := &reading{registry: r, env: readEnvironment(), options: map[string]string{}}
	for name, text := range options {
		p, err := r.find(name)
		if err != nil {
			return nil, fmt.Errorf("option: %w", err)
		}
		name = strings.ToUpper(name)
		if other, repeated := pass.options[name]; repeated && other != text {
			return nil, fault.Invalidf("two options give %s different values", p.Key)
		}
		pass.options[name] = text
	}
	if err := pass.addFiles(); err != nil {
		return nil, err
	}
	pass.libraries = pass.resolveKey(string(param.Aliases)).Typed.([]string)
	for _, name := range slices.Sorted(maps.Keys(pass.env)) {
		if strings.HasPrefix(strings.ToUpper(name), keyPrefix) && r.byName[name] == nil && !isLocalVariable(name) {
			pass.warnUnknown(name, Source{Kind: FromEnvironment})
		}
	}
	return pass, nil
}

// layers returns the sources of p, strongest first.
func (r *reading) layers(p *parameter) []layer {
	layers := []layer{r.optionLayer}
	if !p.has(param.FlagNoEnvPluginInit) {
		layers = append(layers, r.pluginLayers()...)
	}
	return slices.Concat(layers, []layer{r.env.layer}, r.files)
}

func (r *reading) optionLayer(name string) assignment {
	return assignment{text: r.options[name], source: Source{Kind: FromOption}}
}

// resolve finds the value of p. A bad value that a stronger one overrides is
// only a warning, so that a user can get past a file that is not theirs.
func (r *reading) resolve(p *parameter) *setting {
	var found *setting
	for _, lookup := range r.layers(p) {
		for _, key := range p.keys {
			s := p.parse(key, lookup(key), nil)
			switch {
			case s == nil:
			case found == nil:
				found = s
			case s.err != nil:
				r.warn("overridden, but wrong: %v", s.err)
			}
		}
		for _, alias := range p.Aliases {
			if found != nil {
				break
			}
			given := lookup(alias.Name)
			if r.readsAlias(alias, given.source.Kind) {
				found = r.usable(p.parse(alias.Name, given, &alias))
			}
		}
	}
	if found == nil {
		value, err := syntax.Parse(&p.Definition, p.Default)
		found = &setting{value, Source{Kind: FromDefault}, err}
	} else if found.err == nil {
		r.report(p, found)
	}
	if path, ok := found.Typed.(string); ok && p.Parser == param.ParserPath {
		found.Typed = r.env.expandHome(path)
	}
	return found
}

// resolveKey is resolve for the parameter with a key that is known to exist.
func (r *reading) resolveKey(key string) *setting { return r.resolve(r.byName[key]) }

// usable returns the setting that an alias gave, or nil. The variable may be
// meant for another library, so what goccl cannot use is only a warning.
func (r *reading) usable(s *setting) *setting {
	switch {
	case s == nil:
	case s.err != nil && s.source.Kind != FromOption:
		r.warn("ignoring %v", s.err)
		return nil
	case len(s.Skipped) > 0:
		r.warn("%s (%s): ignoring %s, which goccl lacks", s.source.Alias, s.source.place(), strings.Join(s.Skipped, ", "))
	}
	return s
}

// parse reads what a source gave under name. It returns nil if that is empty.
func (p *parameter) parse(name string, given assignment, alias *param.Alias) *setting {
	if name != p.Key {
		given.source.Alias = name
	}
	if given.err != nil {
		err := fault.Invalidf("%s (%s): %w", name, given.source.place(), given.err)
		return &setting{syntax.Value{Typed: p.Type.Zero()}, given.source, err}
	}
	if strings.TrimSpace(given.text) == "" {
		return nil
	}
	var value syntax.Value
	var err error
	if alias != nil {
		value, err = syntax.ParseAlias(&p.Definition, *alias, given.text)
	} else {
		value, err = syntax.Parse(&p.Definition, given.text)
	}
	if err != nil {
		value = syntax.Value{Typed: p.Type.Zero(), Text: given.text}
		problem := fmt.Sprintf("%.200q (%s): %v", given.text, given.source.place(), err)
		if p.has(param.FlagSecret) {
			problem = fmt.Sprintf("%s (%s): not valid", hidden, given.source.place())
		}
		err = fault.Invalidf("%s=%s; %s accepts %s", name, problem, p.Key, p.Accepted)
	}
	return &setting{value, given.source, err}
}

// shown returns the text of s as a log or a dump may have it.
func (p *parameter) shown(s *setting) string {
	if p.has(param.FlagSecret) && s.Text != "" {
		return hidden
	}
	return s.Text
}

// report tells the user what they should know about a value that they set.
func (r *reading) report(p *parameter, s *setting) {
	if old := r.byName[s.source.Alias]; old != nil && old != p {
		r.warnDeprecated(old, s.source)
	}
	switch {
	case p.has(param.FlagDeprecated):
		r.warnDeprecated(p, s.source)
	case p.has(param.FlagUnused):
		r.warn("%s (%v) has no effect in this version", p.Key, s.source)
	case !p.has(param.FlagPublished):
		r.warn("%s (%v) is private, and may change in any release", p.Key, s.source)
	}
	r.messages = append(r.messages, message{false, fmt.Sprintf("%s=%s (%v)", p.Key, p.shown(s), s.source)})
}

func (r *reading) warn(format string, args ...any) {
	r.messages = append(r.messages, message{true, fmt.Sprintf(format, args...)})
}

func (r *reading) warnDeprecated(p *parameter, source Source) {
	r.warn("%s (%s) is deprecated; use %s", p.Key, source.place(), p.Replacement)
}

func (r *reading) warnUnknown(name string, source Source) {
	r.warn("ignoring unknown parameter %.80s (%v)%s", name, source, r.suggest(name))
}

// flush logs the messages that GOCCL_DEBUG allows and that are new to the process.
func (r *reading) flush() {
	// Resolving the log's own parameters adds messages. Of those, only the warnings are logged.
	asked := len(r.messages)
	var s logs.Settings
	s.Debug, _ = r.resolveKey(string(param.Debug)).Typed.(string)
	s.Subsystems, _ = r.resolveKey(string(param.DebugSubsys)).Typed.([]string)
	s.File, _ = r.resolveKey(string(param.DebugFile)).Typed.(string)
	log := logs.New(s)
	for i, m := range r.messages {
		enabled := log.WarnEnabled()
		if !m.warns {
			enabled = i < asked && log.InfoEnabled(logs.Env)
		}
		if !enabled {
			continue
		}
		_, logged := r.logged.LoadOrStore(m.text, true)
		switch {
		case logged:
		case m.warns:
			log.Warn(m.text)
		default:
			log.Infof(logs.Env, "%s", m.text)
		}
	}
	r.messages = nil
}
