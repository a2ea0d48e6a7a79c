#!/usr/bin/env bash
# Install a wheel, an sdist and the git repository, each into a fresh environment outside the
# checkout, on the QIIME 2 of the Python given. Each must upgrade nothing, and run the demo.
set -euo pipefail
python=$1
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone -q "$checkout" source
"$python" -m venv builder
builder/bin/python -m pip install -q build
builder/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }

for package in dist/*.whl dist/*.tar.gz "git+file://$checkout"; do
  rm -rf env output
  "$python" -m venv --system-site-packages env
  "$checkout/scripts/write-launcher.sh" env
  env/bin/python -m pip list --format=freeze | grep -vi '^q2.bgcorrect' | sort >before.txt
  env/bin/python -m pip install -q "$package"
  changed=$(env/bin/python -m pip list --format=freeze | sort | comm -23 before.txt -)
  [ -z "$changed" ] || { echo "$package replaced: $changed" >&2; exit 1; }

  env/bin/python -c "import q2_bgcorrect as p; assert p.__file__.startswith('$work'), p.__file__"
  PATH="$work/env/bin:$PATH" "$checkout/scripts/demo.sh" output >demo.log 2>&1 || { cat demo.log; exit 1; }
  "$python" "$checkout/scripts/open_report.py" output/report/index.html
  echo "$package installs, corrects and reports."
done
