#!/usr/bin/env bash
# Build a virtual environment, in the folder given, on Debian's QIIME 2 packages.
set -euo pipefail
scripts=$(dirname "$0")

if ! "$scripts/debian-packages.sh" qiime q2cli q2-types python3-venv; then
  cat >&2 <<'MESSAGE'
QIIME 2 was not found. Either activate a QIIME 2 environment (https://library.qiime2.org/quickstart
says how to install one with conda) or, on Debian 12, install the packages qiime, q2cli, q2-types
and python3-venv. Then run this command again.
MESSAGE
  exit 1
fi
/usr/bin/python3 -m venv --system-site-packages "$1"
"$scripts/write-launcher.sh" "$1"
