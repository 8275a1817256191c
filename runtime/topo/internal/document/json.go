package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// JSON parses one object. Its error is an *Error.
func JSON(text string) (*Element, error) {
	p := jsonParser{decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	p.decoder.UseNumber()
	var top Element
	value, err := p.value(&top, "", 1)
	if deep, ok := errors.AsType[*Error](err); ok {
		return nil, deep
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, truncated(text)
	}
	// Unlike the decoder, Unmarshal gives exact offsets and sees what follows the value.
	err = json.Unmarshal([]byte(text), new(json.RawMessage))
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + strings.Count(text[:max(bad.Offset-1, 0)], "\n")
		return nil, &Error{Line: line, Problem: "not JSON: " + bad.Error(), Malformed: true}
	}
	if value != "{...}" || len(top.Children) != 1 {
		return nil, &Error{Line: 1, Problem: "not a JSON object"}
	}
	return top.Children[0], nil
}

type jsonParser struct {
	decoder *json.Decoder
	text    string
	offset  int64 // where the last token ends
	line    int   // the line on which it ends
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	end := p.decoder.InputOffset()
	p.line += strings.Count(p.text[p.offset:end], "\n")
	p.offset = end
	return token, err
}

// value reads the value of the key name in parent. It adds the objects in that value to parent's children.
func (p *jsonParser) value(parent *Element, name string, depth int) (text string, err error) {
	token, err := p.token()
	_, nested := token.(json.Delim)
	switch {
	case err != nil || token == nil:
		return "", err
	case !nested:
		return fmt.Sprint(token), nil
	case depth > maxDepth:
		return "", tooDeep(p.line)
	case token == json.Delim('['):
		text = "[...]"
		for err == nil && p.decoder.More() {
			_, err = p.value(parent, name, depth+1)
		}
	default:
		text = "{...}"
		object := &Element{Name: name, Line: p.line}
		parent.Children = append(parent.Children, object)
		for err == nil && p.decoder.More() {
			err = p.member(object, depth+1)
		}
	}
	if err == nil {
		_, err = p.token()
	}
	return text, err
}

func (p *jsonParser) member(object *Element, depth int) error {
	key, err := p.token()
	if err != nil {
		return err
	}
	f := field{line: p.line}
	f.name, _ = key.(string)
	f.value, err = p.value(object, f.name, depth)
	object.fields = append(object.fields, f)
	return err
}
