#!/usr/bin/env bash
# Builds what a release publishes. Run it through `make dist`.
set -euo pipefail
umask 022

version=$1 dist=$2 python=$3
go=${GO:-go}
host=$("$go" env GOHOSTARCH)

tags=$(git tag --points-at HEAD --list 'v*' 2>/dev/null || true)
if [ -n "$tags" ] && ! grep -qxF "v$version" <<<"$tags"; then
	echo "dist: this commit is tagged $tags, but spec/version.cue says $version" >&2
	exit 1
fi

# With the commit's time on every file, two builds of one commit are alike.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

stage=$(mktemp -d)
notice=bindings/python/NOTICE
trap 'rm -rf "$stage" "$notice"' EXIT
mkdir "$stage/out"

# licenses PACKAGE NAME copies the license and notice of each module that PACKAGE links into the archive NAME.
licenses() {
	local module dir file
	{
		echo "go $("$go" env GOROOT)"
		"$go" list -deps -f '{{with .Module}}{{.Path}} {{.Dir}}{{end}}' "$1"
	} | sort -u | while read -r module dir; do
		for file in "$dir"/LICENSE* "$dir"/NOTICE*; do
			if [ -f "$file" ]; then install -D -m 644 -t "$stage/$2/share/licenses/goccl/$module" "$file"; fi
		done
	done
}

pack() {
	tar -C "$stage" --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner -cf - "$1" |
		gzip -n >"$stage/out/$1.tar.gz"
}

build_command() {
	CGO_ENABLED=0 GOOS=linux GOARCH=$1 "$go" build -trimpath -buildvcs=false -ldflags=-s -o "$2" ./tools/goccl
}

for arch in amd64 arm64; do
	build_command "$arch" "$stage/goccl-$version-linux-$arch/bin/goccl"
done
for arch in amd64 arm64; do
	name=goccl-$version-linux-$arch
	for file in bash:bash-completion/completions/goccl zsh:zsh/site-functions/_goccl fish:fish/vendor_completions.d/goccl.fish; do
		"$stage/goccl-$version-linux-$host/bin/goccl" completion "${file%%:*}" |
			install -D -m 644 /dev/stdin "$stage/$name/share/${file#*:}"
	done
	licenses ./tools/goccl "$name"
	pack "$name"
done

name=libgoccl-$version-linux-$host
make --silent install BUILD="$stage/build" DESTDIR="$stage" PREFIX="/$name" LIBDIR="/$name/lib"
# The archive works wherever it is unpacked.
# shellcheck disable=SC2016
sed -i -e 's|^prefix=.*|prefix=${pcfiledir}/../..|' -e 's|^libdir=.*|libdir=${prefix}/lib|' "$stage/$name/lib/pkgconfig/goccl.pc"
licenses ./bindings/c "$name"
pack "$name"

# setuptools would pack whatever an earlier build left here.
rm -rf bindings/python/build
# The wheel holds the C library, so it carries the same licenses. setuptools packs a file of this name.
(cd "$stage/$name/share/licenses/goccl" && find . -type f | LC_ALL=C sort | xargs tail -v -n +1) >"$notice"
"$python" -m pip wheel --quiet --no-index --no-build-isolation --no-deps --wheel-dir "$stage/out" ./bindings/python

(cd "$stage/out" && sha256sum -- * >../SHA256SUMS)
mkdir -p "$dist"
mv -f "$stage"/out/* "$stage/SHA256SUMS" "$dist"
cat "$dist/SHA256SUMS"
