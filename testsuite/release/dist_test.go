//go:build release && linux

package release

import (
	"fmt"
	"io"
	"runtime"
	"testing"

	"github.com/goccl/goccl/generated/version"
	"github.com/goccl/goccl/testsuite/internal/conda"
)

const (
	bench       = "goccl bench allreduce -n 2 -e 64K --iters 2"
	benchPassed = "Out of bounds values : 0 OK"
)

func TestDist(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the test runs the amd64 archive, and emulates arm64")
	}
	python, err := conda.Python(t.Context(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	dist := builder(t)
	dist.run(`cd "$REPO"; make dist DIST="$OLDPWD"`)
	dist.run(`sha256sum --check --strict SHA256SUMS | grep -c OK`, "4\n")

	// unpacked gives an empty folder, with the command's archive unpacked into usr.
	unpacked := func(t *testing.T, arch string, env ...string) shell {
		s := stranger(t, append(env, "DIST="+dist.dir, "VERSION="+version.Release, "ARCH="+arch, "PYTHON="+python+"/bin/python3")...)
		s.env = append(s.env, "PATH="+s.dir+"/usr/bin:/usr/bin:/bin")
		s.run(`mkdir usr; tar -xzf "$DIST/goccl-$VERSION-linux-$ARCH.tar.gz" -C usr --strip-components=1`)
		return s
	}

	t.Run("amd64", func(t *testing.T) {
		s := unpacked(t, "amd64")
		s.run("goccl --version", versionLine)
		s.run(bench, benchPassed)
		s.run("cat usr/share/licenses/goccl/github.com/spf13/cobra/LICENSE*", "Apache")
	})

	t.Run("arm64", func(t *testing.T) {
		need(t, "qemu-user-static", "/usr/bin/qemu-aarch64-static")
		need(t, "libc6-arm64-cross", "/usr/aarch64-linux-gnu/lib/libc.so.6")
		// The loader hangs with any libc but its own, and would prefer that of libc6:arm64.
		s := unpacked(t, "arm64", "QEMU_LD_PREFIX=/usr/aarch64-linux-gnu", "QEMU_SET_ENV=LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib")
		s.run("qemu-aarch64-static usr/bin/goccl --version", versionLine)
		// Without binfmt_misc an arm64 command could not start its supervisor, so the amd64 one starts the ranks.
		s.run(unpacked(t, "amd64").dir+"/usr/bin/goccl run -n 2 -- qemu-aarch64-static usr/bin/"+bench, benchPassed)
	})

	t.Run("C", func(t *testing.T) {
		s := unpacked(t, "amd64", "PKG_CONFIG_PATH=usr/lib/pkgconfig", "LD_LIBRARY_PATH=usr/lib")
		s.run(`tar -xzf "$DIST/libgoccl-$VERSION-linux-$ARCH.tar.gz" -C usr --strip-components=1`)
		s.run("pkg-config --modversion goccl", version.Release+"\n")
		s.run(`cc "$REPO"/docs/examples/c/*.c $(pkg-config --cflags --libs goccl) -o sum; goccl run -n 3 -- ./sum`, "rank 2 has 3")
		s.run(fmt.Sprintf(`cc -xc - $(pkg-config --cflags --libs goccl) -o version <<<'%s'; ./version`, printVersion), version.Release+"\n")
	})

	t.Run("wheel", func(t *testing.T) {
		s := unpacked(t, "amd64")
		s.run(`"$PYTHON" -m venv --system-site-packages venv; venv/bin/pip install --no-index "$DIST"/goccl-*.whl`)
		s.run(`venv/bin/python -c 'import goccl, importlib.metadata as m; print(goccl.__version__, m.version("goccl"))'`,
			version.Release+" "+version.Release+"\n")
		s.run(`find venv -path '*goccl-*' -name NOTICE -exec cat {} +`, "golang.org/x/sys/LICENSE")
		s.run(`goccl run -n 3 -- venv/bin/python "$REPO/docs/examples/python/arrays.py"`, "rank 2 has [3. 3. 3.]")
	})

	t.Run("bash", func(t *testing.T) {
		need(t, "bash-completion", "/usr/share/bash-completion/bash_completion")
		unpacked(t, "amd64").run(`
			set +e
			. /usr/share/bash-completion/bash_completion
			. usr/share/bash-completion/completions/goccl
			COMP_LINE='goccl bench allr' COMP_WORDS=(goccl bench allr) COMP_CWORD=2 COMP_POINT=16
			__start_goccl
			echo "${COMPREPLY[@]}"`, "allreduce\n")
	})

	t.Run("fish", func(t *testing.T) {
		need(t, "fish", "/usr/bin/fish")
		unpacked(t, "amd64").run(`XDG_DATA_DIRS=$PWD/usr/share fish -c 'complete -C "goccl bench allr"'`, "allreduce\t")
	})
}

const printVersion = `#include <goccl.h>
#include <stdio.h>
int main(void) {
	int v;
	return gocclGetVersion(&v) || v != GOCCL_VERSION_CODE || printf("%d.%d.%d\n", v / 10000, v / 100 % 100, v % 100) < 0;
}`
