#!/usr/bin/env bash
# Give a virtual environment its own `qiime` command, with its own cache of registrations.
set -euo pipefail

venv=$(cd "$1" && pwd)
cat >"$venv/bin/qiime" <<LAUNCHER
#!/bin/sh
export XDG_CONFIG_HOME="$venv/config"
unset CONDA_PREFIX
exec "$venv/bin/python" -m q2cli "\$@"
LAUNCHER
chmod +x "$venv/bin/qiime"
