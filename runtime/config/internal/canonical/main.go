// Command canonical lets the generator check the spec's values with the
// library's own parser. It reads a JSON list of {Key, Text}, and writes it
// back with each Text in canonical form, or with an Err.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config/internal/syntax"
)

func main() {
	var values []struct{ Key, Text, Err string }
	if err := json.NewDecoder(os.Stdin).Decode(&values); err != nil {
		log.Fatal(err)
	}
	definitions := map[string]param.Definition{}
	for _, def := range param.Definitions() {
		definitions[def.Key] = def
	}
	for i, v := range values {
		def := definitions[v.Key]
		parsed, err := syntax.Parse(&def, v.Text)
		if values[i].Text = parsed.Text; err != nil {
			values[i].Err = err.Error()
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(values); err != nil {
		log.Fatal(err)
	}
}
