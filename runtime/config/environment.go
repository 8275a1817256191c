package config

import (
	"cmp"
	"os"
	"strings"
	"sync/atomic"
)

var environSource atomic.Pointer[func() []string]

// SetEnviron makes goccl take its variables from environ, which returns them as
// [os.Environ] does and may be called from any goroutine. nil restores the default.
// It is for Go code inside a C program, whose later changes Go does not see.
func SetEnviron(environ func() []string) {
	if environ == nil {
		environ = os.Environ
	}
	environSource.Store(&environ)
}

// environment is a snapshot of the variables, without the white space around their values.
// It has none with an empty name, which stands for a variable that a launcher lacks.
type environment map[string]string

func readEnvironment() environment {
	environ := os.Environ
	if source := environSource.Load(); source != nil {
		environ = *source
	}
	env := environment{}
	for _, pair := range environ() {
		name, text, _ := strings.Cut(pair, "=")
		if _, repeated := env[name]; !repeated && name != "" {
			env[name] = strings.TrimSpace(text)
		}
	}
	return env
}

func (e environment) layer(name string) assignment {
	return assignment{text: e[name], source: Source{Kind: FromEnvironment}}
}

// expandHome replaces a leading ~ or $HOME, if there is a home directory.
func (e environment) expandHome(path string) string {
	home := cmp.Or(e["HOME"], e["USERPROFILE"]) // Windows has the second.
	for _, prefix := range []string{"~/", "$HOME/", "${HOME}/"} {
		if rest, ok := strings.CutPrefix(path, prefix); ok && home != "" {
			return strings.TrimSuffix(home, "/") + "/" + rest
		}
	}
	return path
}
