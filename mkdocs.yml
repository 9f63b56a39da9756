site_name: blunt
site_description: What does your model keep under attack, and what could a better one keep?
strict: true
theme:
  name: material
  font: false  # it would be fetched from another site
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
extra:
  generator: false
extra_javascript: [search.js]
extra_css: [manual.css]
hooks: [docs/hooks/formulas.py, docs/hooks/tables.py]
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
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
nav:
  - Home: index.md
  - Learn:
      - tutorial.md
      - payments.md
      - paper.md
  - How to describe an attacker:
      - budgets.md
      - tables.md
      - attackers.md
      - rules.md
  - How to test a model:
      - report.md
      - scoring.md
      - cost.md
      - models.md
      - scale.md
  - How to train a model:
      - robustness.md
      - training.md
  - How to find the limits of your data:
      - certificates.md
      - proofs.md
      - attacks.md
  - Explanations:
      - pitfalls.md
      - mathematics.md
      - internals.md
  - Reference:
      - python.md
      - command-line.md
      - benchmarks.md
      - data.md
