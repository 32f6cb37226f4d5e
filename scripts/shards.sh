# Sourced by scripts/rebuild and benchmarks/all, which take DATA WORK as their first arguments.
# It changes into WORK. docs/benchmarks.md and docs/models.md describe the layout of DATA.
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
data=$(realpath "${1:?expected a DATA directory}")
mkdir -p "${2:?expected a WORK directory}" && cd "$2"

shards() { # NAME COMMAND...: runs the command unless shards/NAME is complete
  [ -e "shards/$1/_shards.json" ] || wildtext "${@:2}" --out "shards/$1" >&2
}

real_shards() { # the photo datasets that the benchmarks use too
  shards total-text prepare total-text "$data/total_text"
  shards icdar2015 prepare icdar2015 "$data/icdar2015" --val-share 0.05
  shards msra-td500 prepare msra-td500 "$data/msra_td500" --val-share 0.2
  shards text-free prepare text-free "$data/bsds500/train" --val-share 0.25
}

held_out() { # writes the test crops to crops/, and the rest as the datasets msra-rest and print
  [ -d crops ] || python "$root/benchmarks/hold_out.py" \
    "$data"/{msra_td500,openpecha,tibetan/print_lines,bsds500/val} --shards shards --crops crops
}
