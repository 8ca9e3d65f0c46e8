#!/usr/bin/env bash
# Usage: run.sh SECONDS TARGET...
# Fuzzes each target under libFuzzer, which needs a C++ compiler. Findings go to target/fuzz/TARGET.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
cd "$here/../.."
seconds=$1
shift

host=$(rustc --print host-tuple)
coverage=-Cllvm-args=-sanitizer-coverage
RUSTFLAGS="-Cpasses=sancov-module $coverage-level=4 $coverage-inline-8bit-counters $coverage-pc-table $coverage-trace-compares" \
  cargo build --package underpin-fuzz --features libfuzzer --target "$host" --target-dir target/fuzz \
  --config profile.dev.opt-level=1

for target in "$@"; do
  folder=target/fuzz/$target
  mkdir -p "$folder/corpus"
  # In the file of seeds, each line is a target's name and one input, with backslash escapes.
  number=0
  while read -r name seed; do
    number=$((number + 1))
    if [[ $name == "$target" ]]; then printf %b "$seed" >"$folder/corpus/seed-$number"; fi
  done <"$here/seeds.txt"
  UNDERPIN_FUZZ_TARGET=$target "target/fuzz/$host/debug/underpin-fuzz" "$folder/corpus" \
    -max_total_time="$seconds" -max_len=2048 -timeout=60 -rss_limit_mb=2048 \
    -artifact_prefix="$folder/" -print_final_stats=1
done
