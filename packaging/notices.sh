#!/usr/bin/env bash
# notices.sh [NAME FILE]... prints the licences and notices of what is linked into privileged,
# and then each FILE under its NAME. Run it from the top folder, with the build's GOARCH.
set -euo pipefail
shopt -s nullglob nocaseglob
export LC_ALL=C CGO_ENABLED=0

# section TITLE FILE
section() {
	printf '\n==== %s ====\n\n' "$1"
	cat "$2"
}

# notices_of NAME ROOT FOLDER prints "TITLE<tab>FILE" for each notice in a package's folder and those above it.
# A module may hold others' code in a folder, under a licence of its own.
notices_of() {
	local name=$1 root=$2 folder=$3 file found=
	while [[ $folder == "$root"* ]]; do
		for file in "$folder"/{licen[cs]e,copying,notice,patents}*; do
			if [[ -f $file && $file != *.go ]]; then
				printf '%s: %s\t%s\n' "$name" "${file#"$root"/}" "$file"
				found=yes
			fi
		done
		folder=${folder%/*}
	done
	if [ -z "$found" ]; then
		echo "notices.sh: $name has no licence file in $root" >&2
		return 1
	fi
}

go_licence=$(go env GOROOT)/LICENSE
packages=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}	{{.Dir}}	{{$.Dir}}{{end}}{{end}}' ./cmd/privileged)
notices=$(while IFS=$'\t' read -r name root folder; do notices_of "$name" "$root" "$folder" || exit; done <<<"$packages" | sort -u)
if [ ! -f "$go_licence" ]; then
	# Linux distributions move that file. This module has the same text.
	go_licence=$(go list -m -f '{{.Dir}}' golang.org/x/sys)/LICENSE
fi

echo "shmetrics includes the following software by others. These terms are theirs, and cover only their code."
section "The Go runtime and standard library, $(go env GOVERSION)" "$go_licence"
while IFS=$'\t' read -r title file; do
	section "$title" "$file"
done <<<"$notices"
while [ $# -gt 0 ]; do
	section "$1" "$2"
	shift 2
done
