package document

import (
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"strings"
)

// bareNumber finds an attribute's number that has no quotes. It also matches
// comments and quoted values, so that it never looks inside them.
var bareNumber = regexp.MustCompile(`(?s)<!--.*?(?:-->|$)|"[^"<]*"|'[^'<]*'|= *-?\d[\w.,:]*`)

func quoteNumber(match string) string {
	if number, ok := strings.CutPrefix(match, "="); ok {
		return `="` + number + `"`
	}
	return match
}

// XML parses one root element. Its error is an *Error.
func XML(text string) (*Element, error) {
	root, err := strictXML(text)
	if err != nil && err.Syntax && !err.Cut {
		root, err = strictXML(bareNumber.ReplaceAllStringFunc(text, quoteNumber))
	}
	if err != nil {
		return nil, err
	}
	return root, nil
}

func strictXML(text string) (*Element, *Error) {
	decoder := xml.NewDecoder(strings.NewReader(text))
	// The text is decoded already, whatever encoding it declares.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	var top Element
	open := []*Element{&top}
	for {
		line, _ := decoder.InputPos()
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF) && len(top.Children) == 0:
			return nil, &Error{Line: 1, Problem: "not XML: the file has no element", Syntax: true}
		case errors.Is(err, io.EOF):
			return top.Children[0], nil
		case err != nil:
			problem := err.Error()
			if bad, ok := errors.AsType[*xml.SyntaxError](err); ok {
				line, problem = bad.Line, bad.Msg
			}
			if strings.HasPrefix(problem, "unexpected EOF") {
				return nil, cutShort(text)
			}
			return nil, &Error{Line: line, Problem: "not XML: " + problem, Syntax: true}
		}
		switch token := token.(type) {
		case xml.StartElement:
			if len(open) > maxDepth {
				return nil, tooDeep(line)
			}
			if len(open) == 1 && len(top.Children) > 0 {
				return nil, &Error{Line: line, Problem: "a second root element; a file describes one host"}
			}
			e := &Element{Name: token.Name.Local, Line: line}
			for _, attr := range token.Attr {
				e.fields = append(e.fields, field{attr.Name.Local, attr.Value, line})
			}
			parent := open[len(open)-1]
			parent.Children, open = append(parent.Children, e), append(open, e)
		case xml.EndElement:
			open = open[:len(open)-1]
		}
	}
}
