package syntax

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goccl/goccl/generated/param"
)

var (
	// expansion matches what a shell would replace, outside single quotes.
	expansion = regexp.MustCompile("`|" + `\$[\w({\[$?@*#!'"-]`)
	// homePrefix is the one expansion that a path may have.
	homePrefix = regexp.MustCompile(`^\$(HOME|\{HOME\})/`)
	// operator matches what ends a command or continues its line, outside any quotes.
	operator = regexp.MustCompile(`;|&&|\|\||\s[&|<>]|\s\\$`)
	// assignment matches a variable that is set after other text.
	assignment = regexp.MustCompile(`(?:[\s;]|&&|\|\||\$\{)([A-Za-z_]\w*)\s*:?=`)
)

// These errors never quote the line, which may hold a secret.
var (
	errExpansion = errors.New("goccl does not expand $ or `; write the value itself, in single quotes if it contains them")
	errCompound  = errors.New("more than a value follows the equals sign; give each variable its own line, or put the value in quotes")
)

// CheckLiteral returns an error if the line's text, as a value of def, is not
// what a shell would assign. Used as it is, it would be a wrong value or a guessable secret.
func (l Line) CheckLiteral(def *param.Definition) error {
	text := l.Text
	if def.Parser == param.ParserPath {
		text = homePrefix.ReplaceAllString(text, "")
	}
	if l.quoting != singleQuoted && expansion.MatchString(text) {
		return errExpansion
	}
	if l.quoting != unquoted {
		return nil
	}
	if def.Type == param.TypeString && (len(l.Later) > 0 || operator.MatchString(text)) {
		return errCompound
	}
	// Other types have semicolons and equals signs of their own, as in "op=5s; job=1h".
	if _, err := Parse(def, text); err != nil && len(l.Later) > 0 {
		return errCompound
	}
	return nil
}

// assignedNames returns, in upper case, the variables that text sets after its start and before its comment.
func assignedNames(text string) (names []string) {
	for _, match := range assignment.FindAllStringSubmatch(withoutComment(text), -1) {
		names = append(names, strings.ToUpper(match[1]))
	}
	return names
}
