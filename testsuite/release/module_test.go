//go:build release && linux

package release

import (
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/version"
)

// publish makes a repository of the working tree, with the tag $TAG.
const publish = `
git init --quiet .
git --work-tree="$REPO" add --all
git -c user.name=test -c user.email=test@example.com commit --quiet --message release
git tag "$TAG"
git reset --quiet --hard`

func TestInstallFromATag(t *testing.T) {
	origin := builder(t, "TAG=v"+version.Release, "GIT_CONFIG_GLOBAL=/dev/null")
	origin.run(publish)
	// The other modules come from this machine's cache, and git may read only files.
	caches := strings.Fields(origin.run("go mod download; go env GOMODCACHE GOCACHE"))
	user := builder(t, "HOME="+t.TempDir(), "XDG_CONFIG_HOME=", "GOPATH="+t.TempDir(), "GOMODCACHE=", "GOCACHE="+caches[1],
		"GOPROXY=file://"+caches[0]+"/cache/download", "GOSUMDB=off", "GOFLAGS=-modcacherw -trimpath", "GIT_ALLOW_PROTOCOL=file",
		"GOPRIVATE=github.com/goccl", "CGO_ENABLED=0", "CLONE="+origin.dir, "TAG=v"+version.Release)
	user.run(`git config --global url."file://$CLONE".insteadOf https://github.com/goccl/goccl`)

	user.run(`GOBIN=$PWD go install github.com/goccl/goccl/tools/goccl@$TAG; ./goccl --version`, versionLine)
	user.run(`
		cp "$REPO/docs/examples/allreduce/main.go" .
		go mod init example.com/train
		go get github.com/goccl/goccl/runtime/ccl@$TAG
		go build
		./goccl run -n 2 -- ./train`, "rank 0 of 2: [3 20]", "rank 1 of 2: [3 20]")
	user.wantStatic("train")
	for _, script := range []string{
		`go version -m train | awk '$1 == "dep" || $1 == "=>" { print $2 }'`,
		`go mod tidy; go mod edit -json | awk -F'"' '$2 == "Path" && $4 !~ /^example/ { print $4 }'`,
	} {
		if got := strings.Fields(user.run(script)); !slices.Equal(got, []string{"github.com/goccl/goccl", "golang.org/x/sys", "golang.org/x/text"}) {
			t.Errorf("%s gave the modules %v", script, got)
		}
	}
}

func TestDistRefusesAnotherTag(t *testing.T) {
	clone := builder(t, "TAG=v99.0.0", "GIT_CONFIG_GLOBAL=/dev/null")
	clone.run(publish)
	_, stderr, err := clone.try("make dist PYTHON_ENV=unused")
	if want := "tagged v99.0.0, but spec/version.cue says " + version.Release; err == nil || !strings.Contains(stderr, want) {
		t.Errorf("got %v and %q, want %q", err, stderr, want)
	}
}
