#!/usr/bin/env bash
# Compute the word-order paper's table, with the authors' grammar and tokenizer.
# docs/guides/wordorder.md says where to get the grammar.
# Usage: reproduce_wordorder.sh basic-grammar.gr OUT [more flags of synlm wordorder]
set -euo pipefail
synlm wordorder --config "$(dirname "$0")/../configs/paper.yaml" \
  --grammar "${1:?the grammar file}" --out "${2:?a folder}" "${@:3}"
synlm report "$2" > /dev/null
