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

extra_css:
  - site.css

hooks:
  - run_scripts/site_hooks.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [run_scripts/site_docstrings.py]
            docstring_options: # one entry may describe several arguments, as in "first, second:"
              warn_missing_types: false
              warn_unknown_params: false
            docstring_section_style: list
            filters: ["!^_"]
            group_by_category: false
            heading_level: 2
            members_order: __all__
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
            unwrap_annotated: true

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

not_in_nav: /repository/

# A new page needs a line here and a row in README.md.
nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-study.md
      - tutorials/own-sentences.md
      - tutorials/notebook.md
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
      - guides/generalise.md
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
      - findings/word-order.md
      - findings/universals.md
      - findings/real-languages.md
      - findings/significance.md
      - findings/neural.md
      - findings/impossible.md
      - findings/generalise.md
      - findings/memory.md
      - findings/reading.md
      - findings/pretrained.md
      - findings/speed.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/models.md
      - reference/training.md
      - reference/formats.md
      - reference/methods-word-order.md
      - reference/methods-scores.md
      - reference/methods-treebanks.md
      - reference/methods-languages.md
      - reference/grammar-files.md
      - reference/dataset-options.md
      - reference/run-folders.md
      - reference/methods-surprisal.md
      - reference/methods-suites.md
      - reference/methods-contrast.md
      - reference/methods-search.md
      - reference/methods-reading.md
      - reference/methods-impossible.md
      - reference/methods-generalise.md
      - reference/methods-memory.md
      - reference/architecture.md
      - repository/CHANGELOG.md
