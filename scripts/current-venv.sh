#!/usr/bin/env bash
# Build a test environment, in the folder given, on the current framework (rachis) and the newest
# numerics. q2-types and q2cli are not on PyPI, so they are borrowed from Debian.
set -euo pipefail
scripts=$(dirname "$0")
venv=$1

"$scripts/debian-packages.sh" q2cli q2-types q2templates python3-venv
"${CURRENT_PYTHON:-/usr/bin/python3}" -m venv "$venv"
"$venv/bin/python" -m pip install -q rachis 'click<8.2' scikit-bio biom-format ijson

site=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
for package in q2_types q2cli q2templates; do
  cp -rL /usr/lib/python3/dist-packages/"$package"{,-*.egg-info} "$site"
done
cp "$scripts/qiime2_alias.py" "$site/qiime2.py"
"$scripts/write-launcher.sh" "$venv"
