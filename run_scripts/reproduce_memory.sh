#!/usr/bin/env bash
# Compute the memory paper's grid, and draw its figures.
# Usage: reproduce_memory.sh OUT [more flags of synlm memory]
set -euo pipefail
synlm memory --config "$(dirname "$0")/../configs/memory.yaml" --out "${1:?a folder}" "${@:2}"
synlm report "$1" > /dev/null
