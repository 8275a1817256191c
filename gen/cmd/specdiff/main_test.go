package main

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/goccl/goccl/gen/internal/fixture"
)

func TestRun(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip(err)
	}
	fixture.IsolateGit(t)
	tree := fixture.Copy(t)
	tree.Declare(`errors: {a: {number: 1, hint: "x"}, b: {number: 2}}`)
	const commit = "-c user.name=test -c user.email=test@example.com commit --allow-empty -m test"
	for _, args := range []string{"init", commit, "add spec", commit} {
		if _, err := git(tree.Root, strings.Fields(args)...); err != nil {
			t.Fatal(err)
		}
	}
	check := func(base string, wantErr error, want string) {
		t.Helper()
		var got strings.Builder
		if err := run(&got, tree.Root, base); !errors.Is(err, wantErr) || !strings.HasSuffix(got.String(), want) {
			t.Errorf("got %v and\n%s\nwant %v and\n%s", err, &got, wantErr, want)
		}
	}
	check("HEAD", nil, "\nNone.\n")
	check("HEAD^1", nil, "| errors | `b` | added |  | number: 2 |\n")

	tree.Declare(`errors: {a: {number: 3, hint: "y|z"}, c: {number: 2}}`)
	check("HEAD", errBreaking, strings.ReplaceAll(`## Changes to the spec

### Breaking

| Table | Row | Change | Before | After |
|---|---|---|---|---|
| errors | 'a' | 'number' | 1 | 3 |
| errors | 'b' | removed | number: 2 |  |

### Compatible

| Table | Row | Change | Before | After |
|---|---|---|---|---|
| errors | 'a' | 'hint' | x | y\|z |
| errors | 'c' | added |  | number: 2 |
`, "'", "`"))

	fixture.WantError(t, run(new(strings.Builder), tree.Root, "nowhere"), "reading the spec at nowhere")
	fixture.WantError(t, run(new(strings.Builder), tree.Root, ""), "BASE=main")
}
