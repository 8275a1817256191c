#!/usr/bin/env bash
# Builds the device kit. Run it through `make device-kit`.
set -euo pipefail
umask 022

archive=$1 mpis=$2 python=$3
go=${GO:-go}
most_bytes=$((64 << 20))

if [ "$("$go" env GOHOSTOS GOHOSTARCH | xargs)" != "linux amd64" ]; then
	echo "device-kit: the kit is for x86-64 Linux, and must be built there" >&2
	exit 1
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
kit=$stage/goccl-device-kit
install -D testsuite/kit/run.sh "$kit/run.sh"
git describe --always --dirty >"$kit/REVISION" 2>/dev/null || echo unknown >"$kit/REVISION"

tests=(./kernels ./runtime/device/internal/ptx ./testsuite/device ./testsuite/recovery)
flags=(-trimpath -buildvcs=false -ldflags=-s)
export CGO_ENABLED=${CGO_ENABLED:-0}
"$go" test -c -vet=off "${flags[@]}" -o "$kit/bin/" "${tests[@]}"
"$go" build "${flags[@]}" -o "$kit/bin/" ./testsuite/peers
"$kit/bin/peers" --peers "$mpis" --pack "$kit/mpi"

# setuptools would pack whatever an earlier build left here.
rm -rf bindings/python/build
"$python" -m pip install --quiet --root-user-action ignore --no-index --no-build-isolation --no-compile --target "$kit/python" ./bindings/python
rm "$kit"/python/*.dist-info/direct_url.json
mkdir "$kit/torch"
cp testsuite/python/*.py "$kit/torch"

{
	echo "go $("$go" env GOROOT)"
	CGO_ENABLED=1 "$go" list -deps -test -f '{{with .Module}}{{.Path}} {{.Dir}}{{end}}' "${tests[@]}" ./testsuite/peers ./bindings/c
} | sort -u | while read -r module dir; do
	find "$dir" -maxdepth 1 \( -name 'LICENSE*' -o -name 'NOTICE*' \) -exec install -D -m 644 -t "$kit/licenses/$module" {} +
done

# Two of the MPIs share most of their libraries, and tar stores linked files once.
hardlink --quiet --ignore-time "$kit/mpi"
tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner -cf - goccl-device-kit | gzip -n >"$stage/kit.tar.gz"
bytes=$(stat -c %s "$stage/kit.tar.gz")
if ((bytes >= most_bytes)); then
	echo "device-kit: the kit has $((bytes >> 20)) MiB, but must stay under $((most_bytes >> 20))" >&2
	exit 1
fi
install -D -m 644 "$stage/kit.tar.gz" "$archive"
echo "$archive: $((bytes >> 20)) MiB"
