package bind

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goccl/goccl/gen/internal/spec"
)

// parameter is one of a C function's.
type parameter struct{ Type, Name string }

func parse(declaration string) parameter {
	nameStart := strings.LastIndexAny(declaration, " *") + 1
	return parameter{strings.TrimSpace(declaration[:nameStart]), declaration[nameStart:]}
}

// IsPointer reports whether Python passes an address for the parameter, and not a number.
func (p parameter) IsPointer() bool { return strings.HasSuffix(p.Type, "*") }

// Declaration returns the parameter as C writes it.
func (p parameter) Declaration() string {
	if p.IsPointer() {
		return p.Type + p.Name
	}
	return p.Type + " " + p.Name
}

// Reader names the function of the extension that converts Python's argument.
func (p parameter) Reader() string {
	switch {
	case p.IsPointer():
		return "read_pointer"
	case p.Type == "size_t":
		return "read_size"
	}
	return "read_int"
}

// dataCall is a function that moves data, and so can block, be started or be part of a group.
type dataCall struct {
	Name string
	// Params leaves out the communicator and the work, which come last.
	Params []parameter
	// Kinds is a C expression of COLLECTIVES, SENDS and RECEIVES.
	Kinds string
}

// dataCalls returns the functions that Python's extension can call.
func dataCalls(s *spec.Spec) (calls []dataCall) {
	last := []parameter{{"gocclComm_t", "comm"}, {"gocclWork_t *", "work"}}
	for _, f := range s.CFunctions {
		var params []parameter
		for _, declaration := range f.Params {
			params = append(params, parse(declaration))
		}
		own := len(params) - len(last)
		if own >= 0 && slices.Equal(params[own:], last) {
			calls = append(calls, dataCall{f.Name, params[:own], kinds(f.Section, params)})
		}
	}
	return calls
}

func kinds(section string, params []parameter) string {
	has := func(name string) bool {
		return slices.ContainsFunc(params, func(p parameter) bool { return p.Name == name })
	}
	switch {
	case section != "pointToPoint":
		return "COLLECTIVES"
	case !has("sendbuff"):
		return "RECEIVES"
	case has("recvbuff"):
		return "SENDS | RECEIVES"
	}
	return "SENDS"
}

// arguments returns the parameters of all data calls, each once. They become the fields of one struct.
func arguments(s *spec.Spec) (all []parameter, err error) {
	for _, call := range dataCalls(s) {
		for _, p := range call.Params {
			i := slices.IndexFunc(all, func(other parameter) bool { return other.Name == p.Name })
			if i < 0 {
				all = append(all, p)
			} else if all[i] != p {
				return nil, fmt.Errorf("%s: %s is a %s, and in an earlier function a %s", call.Name, p.Name, p.Type, all[i].Type)
			}
		}
	}
	return all, nil
}
