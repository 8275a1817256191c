package spec

import (
	"slices"
	"strings"
)

// ParamType is a type that a parameter can have.
type ParamType struct {
	Member
	GoType  string   `json:"goType"`
	Bounded bool     `json:"bounded"`
	Choices string   `json:"choices"`
	Units   []string `json:"units"`
}

// Parser narrows what a type accepts. Type is "" if it applies to all.
type Parser struct {
	Member
	Type string `json:"type"`
}

// Alias is another library's variable for a parameter.
type Alias struct {
	Name    string `json:"name"`
	Library string `json:"library"`
	Unit    string `json:"unit"`
	Prefix  string `json:"prefix"`
}

// Param is a setting; its Name is its key.
type Param struct {
	Entry
	GoName          string            `json:"goName"`
	Type            string            `json:"type"`
	Parser          string            `json:"parser"`
	Default         string            `json:"default"`
	Example         string            `json:"example"`
	Min             string            `json:"min"`
	Max             string            `json:"max"`
	Choices         []string          `json:"choices"`
	Synonyms        map[string]string `json:"synonyms"`
	Aliases         []Alias           `json:"aliases"`
	Description     string            `json:"description"`
	Published       bool              `json:"published"`
	Replacement     string            `json:"replacement"`
	Cached          bool              `json:"cached"`
	Unused          bool              `json:"unused"`
	NoEnvPluginInit bool              `json:"noEnvPluginInit"`
	MustAgree       bool              `json:"mustAgree"`
	MayDiffer       bool              `json:"mayDiffer"`
	Secret          bool              `json:"secret"`
}

// Launcher is a program that starts ranks, and the variables that it sets.
type Launcher struct {
	Entry
	Description  string   `json:"description"`
	Markers      []string `json:"markers"`
	Rank         string   `json:"rank"`
	Size         []string `json:"size"`
	LocalRank    string   `json:"localRank"`
	LocalSize    string   `json:"localSize"`
	Node         string   `json:"node"`
	OtherSizes   []string `json:"otherSizes"`
	OtherRanks   []string `json:"otherRanks"`
	Nested       string   `json:"nested"`
	RestartCount string   `json:"restartCount"`
	EndedKey     string   `json:"endedKey"`
	ID           []string `json:"id"`
	Socket       string   `json:"socket"`
	Optional     bool     `json:"optional"`
	RankTable    bool     `json:"rankTable"`
	JobName      []string `json:"jobName"`
	PerPod       string   `json:"perPod"`
	Daemons      bool     `json:"daemons"`
	Host         string   `json:"host"`
	StepHosts    string   `json:"stepHosts"`
	JobHosts     string   `json:"jobHosts"`
	Allocation   string   `json:"allocation"`
	Port         string   `json:"port"`
	FirstPort    int      `json:"firstPort"`
	LastPort     int      `json:"lastPort"`

	PyTorchVariables []PyTorchVariable `json:"pytorchVariables"`
}

// PyTorchVariable is one of torchrun's variables that another launcher sets too.
type PyTorchVariable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// FlagsOf returns the flags that p has.
func (s *Spec) FlagsOf(p Param) []Member {
	has := map[string]bool{
		"Published": p.Published, "Deprecated": p.Replacement != "", "Cached": p.Cached, "Unused": p.Unused,
		"NoEnvPluginInit": p.NoEnvPluginInit, "MustAgree": p.MustAgree, "MayDiffer": p.MayDiffer, "Secret": p.Secret,
	}
	return slices.DeleteFunc(slices.Clone(s.ParamFlags), func(flag Member) bool { return !has[flag.Name] })
}

// Accepted describes the values of p to a user.
func (s *Spec) Accepted(p Param) string {
	text := Find(s.ParamTypes, p.Type).Description
	if parser := Find(s.Parsers, p.Parser); parser.Type != "" {
		text = parser.Description
	}
	if len(p.Choices) > 0 {
		text += ", from " + strings.Join(p.Choices, ", ")
		if p.Type == "list" {
			text += "; or ALL; a leading ^ excludes"
		}
	}
	if p.Min != "" {
		text += ", at least " + p.Min
	}
	if p.Max != "" {
		text += ", at most " + p.Max
	}
	return text
}
