package syntax

import (
	"errors"
	"strings"
	"unicode"
)

// Line is a line of a configuration file that is neither blank nor a comment.
type Line struct {
	Number int
	Name   string // the word that it starts with, in upper case
	Text   string // the value, without quotes or a comment
	Err    error  // why it is not NAME=VALUE; never quotes the line
	// Later are the further variables that a shell might set on this line, in upper case.
	Later   []string
	quoting quoting
}

// Lines parses the text of a configuration file, whose lines end with a line feed.
func Lines(file string) []Line {
	var lines []Line
	depth := 0 // how many shell blocks are open
	for i, text := range strings.Split(file, "\n") {
		text = strings.TrimFunc(text, isBlank)
		if text == "" || text[0] == '#' || text[0] == ';' {
			continue
		}
		line := Line{Number: i + 1}
		name, rest := cutName(text)
		if name == "EXPORT" && !strings.HasPrefix(rest, "=") {
			name, rest = cutName(rest)
			if name != "" && (rest == "" || rest[0] == '#') {
				continue // it exports what another line sets
			}
		}
		line.Name = name
		if value, ok := strings.CutPrefix(rest, "="); ok && name != "" {
			line.readValue(value)
		} else {
			line.Later = assignedNames(text)
			line.Err = errors.New("not of the form KEY=VALUE")
		}
		if depth > 0 && line.Err == nil {
			line.Err = errors.New("it is inside a shell's if, case or loop, and the file is not run by a shell")
		}
		depth = max(depth+nesting(text), 0)
		lines = append(lines, line)
	}
	return lines
}

// nesting returns the number of shell blocks that a line opens, minus the number that it closes.
func nesting(text string) (opened int) {
	for command := range strings.SplitSeq(withoutComment(text), ";") {
		keyword, _, _ := strings.Cut(strings.TrimFunc(command, isBlank), " ")
		switch keyword {
		case "if", "case", "for", "while", "until":
			opened++
		case "fi", "esac", "done":
			opened--
		}
	}
	return opened
}

// isBlank reports whether c is white space, or one of the invisible characters that pasting text and
// concatenating files leave behind: a byte order mark, a zero-width space or DOS's end-of-file mark.
func isBlank(c rune) bool {
	return unicode.IsSpace(c) || c == '\ufeff' || c == '\u200b' || c == '\x1a'
}

func cutName(text string) (name, rest string) {
	rest = strings.TrimLeftFunc(text, func(c rune) bool { return c == '_' || unicode.IsLetter(c) || unicode.IsDigit(c) })
	return strings.ToUpper(text[:len(text)-len(rest)]), strings.TrimLeftFunc(rest, isBlank)
}

// quoting says how a value is quoted.
type quoting int

const (
	unquoted quoting = iota
	doubleQuoted
	singleQuoted
)

// quotes pairs each opening quote with its closing one.
var quotes = []struct {
	opening, closing string
	quoting          quoting
}{{`"`, `"`, doubleQuoted}, {`'`, `'`, singleQuoted}, {"“", "”", doubleQuoted}, {"‘", "’", singleQuoted}}

// readValue reads what follows the equals sign. As in a shell, # starts a
// comment only outside quotes and after a blank.
func (l *Line) readValue(text string) {
	for _, pair := range quotes {
		quoted, ok := strings.CutPrefix(strings.TrimLeftFunc(text, isBlank), pair.opening)
		if !ok {
			continue
		}
		value, rest, closed := strings.Cut(quoted, pair.closing)
		after := strings.TrimLeftFunc(rest, isBlank)
		switch {
		case !closed:
			l.Later = assignedNames(quoted)
			l.Err = errors.New("the quote is not closed")
		case after != "" && after[0] != '#':
			l.Later = assignedNames(rest)
			l.Err = errors.New("text follows the closing quote")
		default:
			l.Text, l.quoting = value, pair.quoting
		}
		return
	}
	l.Text = strings.TrimFunc(withoutComment(text), isBlank)
	l.Later = assignedNames(text)
}

func withoutComment(text string) string {
	afterBlank := false
	for i, c := range text {
		if c == '#' && afterBlank {
			return text[:i]
		}
		afterBlank = isBlank(c)
	}
	return text
}
