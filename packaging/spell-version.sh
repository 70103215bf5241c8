#!/usr/bin/env bash
# spell-version.sh FORMAT VERSION prints a version as deb, rpm, apk, wheel or npm spells it.
# Each has its own way to sort a pre-release, such as 1.2.3-rc.1, before its release.
set -euo pipefail
format=$1
version=$2

# npm takes only three numbers. So the commits after a release are the earliest pre-releases of the next.
if [[ $format == npm && $version =~ ^([0-9]+\.[0-9]+)\.([0-9]+)\.([0-9]+)$ ]]; then
	echo "${BASH_REMATCH[1]}.$((BASH_REMATCH[2] + 1))-0.${BASH_REMATCH[3]}"
	exit
fi
if [[ $version =~ ^[0-9]+(\.[0-9]+)*$ ]]; then
	echo "$version"
	exit
fi
if ! [[ $version =~ ^([0-9]+\.[0-9]+\.[0-9]+)-(alpha|beta|rc)\.?([0-9]+)(\.([0-9]+))?$ ]]; then
	echo "A package cannot have the version '$version'. Give make a VERSION such as 1.2.3 or 1.2.3-rc.1." >&2
	exit 1
fi
release=${BASH_REMATCH[1]}
stage=${BASH_REMATCH[2]}
number=${BASH_REMATCH[3]}
commits=${BASH_REMATCH[5]}

case $format in
deb | rpm) echo "$release~$stage$number${commits:+.$commits}" ;;
apk) echo "${release}_$stage$number${commits:+_p$commits}" ;;
npm) echo "$release-$stage.$number${commits:+.$commits}" ;;
wheel)
	declare -A letters=([alpha]=a [beta]=b [rc]=rc)
	echo "$release${letters[$stage]}$number${commits:+.post$commits}"
	;;
esac
