site_name: blunt
site_description: How far can an adversary blur the classes in your data?
strict: true
use_directory_urls: false  # so that links work when the manual is opened from disk
theme:
  name: material
  font: false  # it would be fetched from another site
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
extra:
  generator: false
extra_javascript: [search.js]
extra_css: [manual.css]
hooks: [docs/hooks/formulas.py]
exclude_docs: hooks/
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.superfences
  - pymdownx.arithmatex:
      generic: true
plugins:
  - search:
      separator: '[\s\-,:=()\[\]`"/]+|\.(?!\d)'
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
      - rules.md
      - report.md
      - attacks.md
      - tables.md
      - certificates.md
      - proofs.md
      - scoring.md
      - cost.md
      - models.md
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
