# Sourced by the other scripts. `environment EXTRAS` makes .venv, or brings it up to date.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

environment() {
  local stamp=$venv/installed-${1:-base} python=python$(<"$root/.python-version")
  cmp -s "$root/pyproject.toml" "$stamp" && return
  command -v "$python" >/dev/null || { echo "wildtext needs $python on the PATH" >&2; exit 1; }
  echo "Installing wildtext into $venv" >&2
  [ -x "$venv/bin/$python" ] || local anew=--clear  # another Python's packages are of no use
  "$python" -m venv ${anew-} "$venv"
  (cd "$root" && "$venv/bin/python" -m pip install --quiet --editable ".${1:+[$1]}") >&2
  cp "$root/pyproject.toml" "$stamp"
}
