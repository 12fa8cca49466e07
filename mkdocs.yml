# The manual as a web site: pip install ".[docs]" && mkdocs serve
site_name: hf_synlm
site_description: What do language models find easy to learn, and why?
use_directory_urls: false  # so that the built site also opens from a folder, without a server

theme:
  name: material
  font: false  # the site then loads nothing from other hosts
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight

hooks:
  - run_scripts/site_hooks.py

plugins:
  - search

markdown_extensions:
  - pymdownx.escapeall
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

# `mkdocs build --strict` fails on each of these warnings.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# A new page needs a line here and a row in README.md.
nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-study.md
  - Guides to word order:
      - guides/wordorder.md
      - guides/scores.md
      - guides/explain.md
      - guides/roles.md
      - guides/nounphrase.md
      - guides/treebanks.md
      - guides/languages.md
  - Guides to other studies:
      - guides/impossible.md
      - guides/memory.md
      - guides/reading.md
      - guides/garden-paths.md
  - Guides to your own sentences:
      - guides/surprisal.md
      - guides/suites.md
      - guides/contrast.md
      - guides/search.md
  - Guides to data, models and machines:
      - guides/datasets.md
      - guides/grammars.md
      - guides/training.md
      - guides/extending.md
      - guides/runs.md
      - guides/gpu.md
  - Findings:
      - findings/results.md
      - findings/neural.md
      - findings/speed.md
  - Reference:
      - reference/commands.md
      - reference/models.md
      - reference/formats.md
      - reference/architecture.md
      - repository/CHANGELOG.md
