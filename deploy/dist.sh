#!/usr/bin/env bash
# Packs bin/dispatcher into an archive and a .deb in dist/, with their checksums. `make dist` runs it.
set -euo pipefail
cd "$(dirname "$0")/.."

read -r _ version _ platform < <(bin/dispatcher version)
version=${version#v}
[[ $version == [0-9]* ]] || version=0.0.0-unknown # built outside a git checkout
name=dispatcher_${version}_${platform/\//_}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf dist
mkdir dist "$stage/$name"

cp -R bin/dispatcher README.md CHANGELOG.md docs deploy examples "$stage/$name"
find "$stage/$name" \( -name .env -o -name '*.key' -o -name '*.token' -o -name data -o -name keys \) -prune -exec rm -r {} +
tar -C "$stage" --owner=0 --group=0 -czf "dist/$name.tar.gz" "$name"

root=$stage/deb
install -D -m 755 bin/dispatcher "$root/usr/bin/dispatcher"
install -D -m 644 deploy/dispatcher.service "$root/lib/systemd/system/dispatcher.service"
install -d "$root/DEBIAN" "$root/etc/dispatcher" "$root/usr/share/doc/dispatcher"
cp -R "$stage/$name"/{README.md,CHANGELOG.md,docs,deploy,examples} "$root/usr/share/doc/dispatcher"
# A tilde sorts a commit between releases before the next release.
cat >"$root/DEBIAN/control" <<CONTROL
Package: dispatcher
Version: ${version//-/\~}
Architecture: $(dpkg --print-architecture)
Maintainer: The dispatcher project
Depends: libc6 (>= $(getconf GNU_LIBC_VERSION | cut -d' ' -f2)), ca-certificates
Section: net
Priority: optional
Description: Owns the nonces of EVM and Hedera accounts
CONTROL
chmod -R u=rwX,go=rX "$root"
dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/$name.deb"

(cd dist && sha256sum -- * >SHA256SUMS)
