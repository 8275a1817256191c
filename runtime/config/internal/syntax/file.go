package syntax

import (
	"errors"
	"regexp"
	"strings"
	"unicode"

	"github.com/goccl/goccl/runtime/internal/textfile"
)

// Line is a line of a configuration file that is neither blank nor a comment.
type Line struct {
	Number int
	Name   string // the word that it starts with, or a GOCCL_ key that it also sets; in upper case
	Text   string // the value, without quotes or a comment
	Err    error  // why it is not NAME=VALUE; never quotes the line
}

// laterKey finds a second assignment in what follows a line's first equals sign.
var laterKey = regexp.MustCompile(`(?i)[\s;](GOCCL_\w+)\s*=`)

// Lines reads a configuration file.
func Lines(data []byte) []Line {
	var lines []Line
	for i, text := range strings.Split(textfile.Newlines(textfile.Decode(data)), "\n") {
		text = strings.TrimFunc(text, isBlank)
		if text == "" || text[0] == '#' || text[0] == ';' {
			continue
		}
		line := Line{Number: i + 1}
		name, rest := cutName(text)
		if name == "EXPORT" && !strings.HasPrefix(rest, "=") {
			if name, rest = cutName(rest); name != "" && (rest == "" || rest[0] == '#') {
				continue // it exports what another line sets
			}
		}
		line.Name = name
		if value, ok := strings.CutPrefix(rest, "="); ok && name != "" {
			line.Text, line.Err = lineValue(value)
			// Read as a value, the second assignment would be lost, and shown even if secret.
			if second := laterKey.FindStringSubmatch(uncommented(value)); second != nil && (line.Err != nil || line.Text == uncommented(value)) {
				line = Line{Number: line.Number, Name: strings.ToUpper(second[1]), Err: errors.New("two variables are set; give each its own line")}
			}
		} else {
			line.Err = errors.New("not of the form KEY=VALUE")
		}
		lines = append(lines, line)
	}
	return lines
}

// isBlank also covers what joined files and pasted text leave behind.
func isBlank(c rune) bool {
	return unicode.IsSpace(c) || c == '\ufeff' || c == '\u200b' || c == '\x1a'
}

func cutName(text string) (name, rest string) {
	rest = strings.TrimLeftFunc(text, func(c rune) bool { return c == '_' || unicode.IsLetter(c) || unicode.IsDigit(c) })
	return strings.ToUpper(text[:len(text)-len(rest)]), strings.TrimLeftFunc(rest, isBlank)
}

// quotes pairs each opening quote with its closing one.
var quotes = [][2]string{{`"`, `"`}, {`'`, `'`}, {"“", "”"}, {"‘", "’"}}

// lineValue reads what follows the equals sign. As in a shell, # starts a
// comment only outside quotes and after a blank.
func lineValue(text string) (string, error) {
	for _, pair := range quotes {
		quoted, ok := strings.CutPrefix(strings.TrimLeftFunc(text, isBlank), pair[0])
		if !ok {
			continue
		}
		value, rest, closed := strings.Cut(quoted, pair[1])
		if !closed {
			return "", errors.New("the quote is not closed")
		}
		if rest = strings.TrimLeftFunc(rest, isBlank); rest != "" && rest[0] != '#' {
			return "", errors.New("text follows the closing quote")
		}
		return value, nil
	}
	return uncommented(text), nil
}

// uncommented returns text without its comment and the blanks around it.
func uncommented(text string) string {
	afterBlank := false
	for i, c := range text {
		if c == '#' && afterBlank {
			text = text[:i]
			break
		}
		afterBlank = isBlank(c)
	}
	return strings.TrimFunc(text, isBlank)
}
