// Package manual turns the spec into the reference pages under docs/reference.
package manual

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/spec"
)

// Pages adds the reference pages to files.
func Pages(s *spec.Spec, files output.Files) error {
	for name, write := range map[string]func(*page, *spec.Spec){
		"parameters": parameters,
		"launchers":  launchers,
		"backends":   backends,
		"errors":     errorCodes,
		"tuning":     tuning,
		"types":      types,
	} {
		p := new(page)
		fmt.Fprintf(p, "<!-- %s -->\n", output.Header("spec/"))
		write(p, s)
		files["docs/reference/"+name+".md"] = p.Bytes()
	}
	return nil
}

// page is Markdown, written block by block.
type page struct{ bytes.Buffer }

// block writes a heading or a paragraph.
func (p *page) block(lines ...string) { fmt.Fprintf(p, "\n%s\n", strings.Join(lines, "\n")) }

// table starts a table; row adds to it.
func (p *page) table(columns ...string) {
	p.WriteByte('\n')
	p.row(columns...)
	fmt.Fprintf(p, "%s|\n", strings.Repeat("|---", len(columns)))
}

func (p *page) row(cells ...string) {
	for _, cell := range cells {
		fmt.Fprintf(p, "| %s ", strings.ReplaceAll(cell, "|", `\|`))
	}
	p.WriteString("|\n")
}

// members writes a table of an enumeration's names and meanings.
func (p *page) members(kind string, members []spec.Member) {
	p.table(kind, "Meaning")
	for _, m := range members {
		p.row(names(m), m.Description)
	}
}

func names(m spec.Member) string {
	if len(m.Aliases) == 0 {
		return code(m.Name)
	}
	return code(m.Name) + " (also " + code(m.Aliases...) + ")"
}

// code lists the items that are not empty, each as inline code.
func code(items ...string) string {
	var quoted []string
	for _, item := range items {
		if item != "" {
			quoted = append(quoted, "`"+item+"`")
		}
	}
	return strings.Join(quoted, ", ")
}
