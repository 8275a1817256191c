package emit

import (
	"fmt"
	"go/format"

	"github.com/goccl/goccl/gen/internal/output"
)

// examples are the bodies of each package's Example, since generated/ holds nothing hand-written.
var examples = map[string]string{
	"backend": `device, _ := backend.ParseDevice("cuda")
		fmt.Println(device.Backend())
		// Output: nccl`,
	"dtype": `t := dtype.Of[dtype.BFloat16]()
		fmt.Println(t, t.Size())
		// Output: bfloat16 2`,
	"errcode": `// A Code is an error, so errors.Is finds it in what a call returns.
		err := fmt.Errorf("step 7: %w", errcode.Timeout)
		fmt.Println(errors.Is(err, errcode.Timeout), errors.Is(err, errcode.Mismatch))
		// Output: true false`,
	"param": `// A key is its variable's name. Package config reads its value.
		fmt.Println(param.BuffSize)
		// Output: GOCCL_BUFFSIZE`,
	"tuning": `c, _ := tuning.ParseCollective("allreduce")
		fmt.Println(c, slices.Contains(c.Algorithms(), tuning.Ring))
		// Output: all-reduce true`,
	"version": `fmt.Println("goccl", version.Release)`,
}

// exampleImports are what an example needs beside fmt and its package.
var exampleImports = map[string]string{"errcode": `"errors"`, "tuning": `"slices"`}

func addExamples(files output.Files) error {
	for name, body := range examples {
		source, err := format.Source(fmt.Appendf(nil, "// %s\n\npackage %s_test\n\nimport (\n%s\"fmt\"\n\n%q\n)\n\nfunc Example() {\n%s\n}\n",
			output.Header("gen/internal/emit/examples.go"), name, exampleImports[name]+"\n", generatedPath+name, body))
		if err != nil {
			return fmt.Errorf("the example of %s: %w", name, err)
		}
		files["generated/"+name+"/example_test.go"] = source
	}
	return nil
}
