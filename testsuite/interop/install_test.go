//go:build interop && linux

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/conda"
)

// fromConda returns the path of a program in a conda-forge package.
func fromConda(t *testing.T, pkg, program string) string {
	t.Helper()
	prefix, err := conda.Install(t.Context(), pkg, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(prefix, "bin", program)
}

// unpackSlurm puts the files of Debian's Slurm and MUNGE, and of the libraries
// that this machine lacks for them, in the folder $1. Nothing is installed, so
// no service starts and no user is added.
const unpackSlurm = `
[ ! -d "$1" ] || exit 0
mkdir -p "$(dirname "$1")"
work=$(mktemp -d "$1.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/partial"
apt-get -qq update
apt-get -qq install --download-only --reinstall --no-install-recommends -o Dir::Cache::archives="$work" \
	slurmctld slurmd slurm-client munge
for package in "$work"/*.deb; do
	dpkg-deb --extract "$package" "$work/root"
done
for program in "$work"/root/usr/sbin/*-wlm; do
	[ ! -e "$program" ] || mv "$program" "${program%-wlm}"
done
mv -T "$work/root" "$1"
`

var unpacking sync.Mutex

// slurmRoot returns the folder that holds Slurm's usr.
func slurmRoot(t *testing.T) string {
	t.Helper()
	unpacking.Lock()
	defer unpacking.Unlock()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	root := filepath.Join(cache, "goccl", "slurm")
	if out, err := exec.CommandContext(t.Context(), "sh", "-ec", unpackSlurm, "sh", root).CombinedOutput(); err != nil {
		t.Fatalf("fetch Slurm with apt-get: %v\n%s", err, out)
	}
	return root
}
