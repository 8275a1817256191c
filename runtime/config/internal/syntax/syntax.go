// Package syntax turns a parameter's text into its value. It does no I/O.
package syntax

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode"

	"github.com/goccl/goccl/generated/param"
)

// Value is a parsed value.
type Value struct {
	Typed   any      // has the Go type of the parameter's Type.Zero()
	Text    string   // canonical: equal values have equal text, and it parses to Typed
	Skipped []string // the names in an alias's value that goccl lacks
}

// Parse reads a value of def. Empty text gives the type's zero. An error says
// what is wrong without repeating the whole text, which may be a secret.
func Parse(def *param.Definition, text string) (Value, error) {
	return (&parser{def: def}).read(text)
}

// ParseAlias is Parse for a value that was given under an alias. Names that
// goccl lacks are skipped, as long as something usable is left.
func ParseAlias(def *param.Definition, alias param.Alias, text string) (Value, error) {
	r := &parser{def: def, unit: alias.Unit, lenient: true}
	return r.read(alias.Prefix + strings.TrimSpace(text))
}

// parser parses the text of one value.
type parser struct {
	def     *param.Definition
	unit    string // the unit of a bare number, or "" for the type's default unit
	lenient bool   // skip unknown names
	skipped []string
}

func (r *parser) read(text string) (Value, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return Value{Typed: r.def.Type.Zero()}, nil
	}
	if r.def.Type != param.TypeString {
		text = unquote(text)
	}
	if value, ok := r.def.Synonyms[strings.ToLower(text)]; ok {
		text = value
	}
	value, err := r.typed(text)
	if err != nil {
		return Value{}, err
	}
	value.Skipped = r.skipped
	return value, nil
}

// unquote drops the quotes that container runtimes pass on from an env file.
func unquote(text string) string {
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		return strings.TrimSpace(text[1 : n-1])
	}
	return text
}

// noTable is the value with which a stronger source turns off the table of a weaker one.
const noTable = "none"

func (r *parser) typed(text string) (Value, error) {
	switch r.def.Type {
	case param.TypeInt8:
		return bounded(r, text, integer[int8], decimal)
	case param.TypeInt16:
		return bounded(r, text, integer[int16], decimal)
	case param.TypeInt32:
		return bounded(r, text, integer[int32], decimal)
	case param.TypeInt64:
		return bounded(r, text, integer[int64], decimal)
	case param.TypeUint8:
		return bounded(r, text, integer[uint8], decimal)
	case param.TypeUint16:
		return bounded(r, text, integer[uint16], decimal)
	case param.TypeUint32:
		return bounded(r, text, integer[uint32], decimal)
	case param.TypeUint64:
		return bounded(r, text, integer[uint64], decimal)
	case param.TypeDuration:
		return bounded(r, text, duration, formatDuration)
	case param.TypeSize:
		return bounded(r, text, size, formatSize)
	case param.TypeBool:
		return boolean(text)
	case param.TypeString:
		return Value{Typed: text, Text: text}, checkString(r.def.Parser, text)
	case param.TypeBytes:
		return hexadecimal(text)
	case param.TypeEnum:
		name, err := choose(r.def.Choices, text)
		return Value{Typed: name, Text: name}, err
	case param.TypeList:
		return r.list(text)
	case param.TypeTimeouts:
		return r.timeouts(text)
	case param.TypeSelection:
		return r.selection(text)
	case param.TypeTable:
		if strings.EqualFold(text, noTable) {
			return Value{Typed: param.Table{}, Text: noTable}, nil
		}
		return r.table(text)
	}
	return Value{}, fmt.Errorf("no parser for type %v", r.def.Type)
}

// bounded parses text, and checks the value against the definition's Min and Max.
func bounded[T cmp.Ordered](r *parser, text string, parse func(text, unit string) (T, error), format func(T) string) (Value, error) {
	n, err := parse(text, r.unit)
	if err != nil {
		return Value{}, err
	}
	if least, err := parse(r.def.Min, ""); err == nil && n < least {
		return Value{}, fmt.Errorf("less than %s", r.def.Min)
	}
	if most, err := parse(r.def.Max, ""); err == nil && n > most {
		return Value{}, fmt.Errorf("more than %s", r.def.Max)
	}
	return Value{Typed: n, Text: format(n)}, nil
}

func boolean(text string) (Value, error) {
	switch strings.ToLower(text) {
	case "true", "t", "1", "on", "yes", "y", "enable", "enabled":
		return Value{Typed: true, Text: "true"}, nil
	case "false", "f", "0", "off", "no", "n", "disable", "disabled":
		return Value{Typed: false, Text: "false"}, nil
	}
	return Value{}, errors.New("neither true nor false")
}

func hexadecimal(text string) (Value, error) {
	raw, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(text), "0x"))
	if err != nil || len(raw) == 0 {
		return Value{}, errors.New("not pairs of hexadecimal digits")
	}
	return Value{Typed: raw, Text: hex.EncodeToString(raw)}, nil
}

func checkString(parser param.Parser, text string) error {
	switch parser {
	case param.ParserAddress:
		host, port, err := net.SplitHostPort(text)
		if err != nil || host == "" || strings.ContainsAny(host, "/\"' \t") {
			return errors.New("not a host and a port")
		}
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return errors.New("the port is not a number from 1 to 65535")
		}
	case param.ParserInterfaces:
		for name := range strings.SplitSeq(strings.TrimPrefix(strings.TrimPrefix(text, "^"), "="), ",") {
			name = strings.TrimSpace(name)
			if name == "" || strings.ContainsAny(name, "^=/\"'") || strings.ContainsFunc(name, unicode.IsSpace) {
				return fmt.Errorf("%q is not an interface's name", name)
			}
		}
	case param.ParserPorts:
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if firstErr != nil || lastErr != nil || first == 0 || first > last {
			return errors.New("not a rising range of ports from 1 to 65535")
		}
	case param.ParserPlain, param.ParserPath, param.ParserKeys:
	}
	return nil
}
