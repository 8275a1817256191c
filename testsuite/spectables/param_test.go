package spectables

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
)

type paramCase struct {
	key, typ, replacement  string
	read                   func(*config.Values) (any, error)
	flags                  []string
	def, example, min, max string
	aliases                []param.Alias
}

// reader reads a typed key, once Bind has agreed that its type is right.
func reader[T any](key param.Key[T]) func(*config.Values) (any, error) {
	return func(v *config.Values) (any, error) {
		_, err := config.Bind(key)
		return config.Get(v, key), err
	}
}

// load returns a snapshot and key's setting, in an environment with only name=text.
func load(t *testing.T, key, name, text string) (*config.Values, config.Setting) {
	t.Helper()
	t.Setenv(name, text)
	defer os.Unsetenv(name)
	v, err := config.Load(nil)
	if err != nil {
		t.Fatal(err)
	}
	s, err := v.Lookup(key)
	if err != nil {
		t.Fatal(err)
	}
	return v, s
}

func TestParameters(t *testing.T) {
	if _, err := os.Stat("/etc/goccl.conf"); err == nil {
		t.Skip("/etc/goccl.conf would hide the defaults")
	}
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	t.Setenv("HOME", t.TempDir())
	for _, c := range paramCases {
		t.Setenv(c.key, "")
		for _, alias := range c.aliases {
			t.Setenv(alias.Name, "")
		}
	}
	same(t, "number of parameters", len(paramCases), len(param.Definitions()))
	for _, c := range paramCases {
		t.Run(c.key, func(t *testing.T) {
			c.checkDefinition(t)
			c.checkValues(t)
			c.checkAliases(t)
		})
	}
}

func (c paramCase) checkDefinition(t *testing.T) {
	_, s := load(t, c.key, c.key, "")
	flags := slices.DeleteFunc(s.FlagNames(), func(name string) bool { return name == "Private" })
	same(t, "type, flags and default",
		[]string{c.typ, strings.Join(c.flags, ","), c.def, "default"},
		[]string{s.Type.String(), strings.Join(flags, ","), s.Value, s.Source.String()})
	same(t, "aliases", c.aliases, s.Aliases)
}

func (c paramCase) checkValues(t *testing.T) {
	key := c.key
	if c.replacement != "" {
		key = c.replacement
	}
	for _, text := range []string{c.example, c.min, c.max} {
		if text == "" {
			continue
		}
		_, s := load(t, key, c.key, text)
		if slices.Contains(c.flags, "Secret") {
			text = "<hidden>"
		}
		same(t, "value", text, s.Value)
		same(t, "source", config.FromEnvironment, s.Source.Kind)
	}
	if c.read != nil {
		unset, _ := load(t, key, c.key, "")
		set, _ := load(t, key, c.key, c.example)
		before, _ := c.read(unset)
		if after, err := c.read(set); err != nil || cmp.Equal(before, after) {
			t.Errorf("typed read of the example gives %v, %v; the default gives %v", after, err, before)
		}
	}
	if c.typ != "string" && c.typ != "list" {
		if _, err := config.Load(map[string]string{c.key: "?"}); !errors.Is(err, errcode.InvalidArgument) {
			t.Errorf("a bad value gives %v", err)
		}
	}
}

// checkAliases checks that each alias gives what the key does for the same meaning.
func (c paramCase) checkAliases(t *testing.T) {
	for _, alias := range c.aliases {
		text := c.example
		if alias.Unit != "" || alias.Prefix != "" {
			text = "200"
		}
		_, want := load(t, c.key, c.key, alias.Prefix+text+alias.Unit)
		_, got := load(t, c.key, alias.Name, text)
		same(t, alias.Name, want.Value, got.Value)
		same(t, "source", config.Source{Kind: config.FromEnvironment, Alias: alias.Name}, got.Source)
	}
}
