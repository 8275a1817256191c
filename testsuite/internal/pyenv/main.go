//go:build linux

// Command pyenv installs the Python that tests, linters and benchmarks use, and prints its folder.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/goccl/goccl/testsuite/internal/conda"
)

func main() {
	prefix, err := conda.Python(context.Background(), os.Stderr)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(prefix)
}
