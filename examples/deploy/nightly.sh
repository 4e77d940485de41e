#!/bin/sh
# Usage: nightly.sh MODEL NEW_ROWS HELD_OUT_ROWS
#
# Teaches the new rows, bundles the model into bundles/, and points the link `current` there.
# If any step fails, as when the lesson would make the model worse, `current` stays as it is.
set -eu

model=${1:?Name the model}
new_rows=${2:?Name the file of new rows}
held_out=${3:?Name the file of held-out rows}
n_kept=7

# Rows that were learned before are skipped, so it is safe to run this twice.
memhead learn "$model" "$new_rows" --check "$held_out"

mkdir -p bundles
bundle=bundles/$(date -u +%Y%m%dT%H%M%SZ)
memhead bundle "$model" --out "$bundle"

# Renaming a link is one step, so the server finds either the old bundle or the new one.
ln -sfn "$bundle" current.new
mv -T current.new current

printf '%s\n' bundles/????????T??????Z | head -n "-$n_kept" | xargs -r rm -r
