#!/usr/bin/env bash
# Builds one client's package into a folder, from a copy, so that the checkout stays clean. `make dist` runs it.
set -euo pipefail
language=$1
out=$(realpath "$2")
root=$(realpath "$(dirname "$0")/..")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
tar -C "$root/clients/$language" --exclude node_modules --exclude dist --exclude __pycache__ -c . | tar -C "$stage" -x
cd "$stage"

case $language in
typescript) npm pack --loglevel=error --pack-destination "$out" ;;
python) "$root/tests/clients/.venv/bin/python" -m build --wheel --no-isolation --outdir "$out" ;;
esac
