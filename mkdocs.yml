site_name: blunt
site_description: How far can an adversary blur the classes in your data?
strict: true
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - tutorial.md
  - Guides:
      - budgets.md
      - attackers.md
      - report.md
      - attacks.md
      - tables.md
      - certificates.md
      - proofs.md
      - scoring.md
      - robustness.md
      - training.md
      - scale.md
      - pitfalls.md
  - Background:
      - mathematics.md
      - paper.md
  - Reference:
      - python.md
      - command-line.md
      - benchmarks.md
      - internals.md
