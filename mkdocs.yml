site_name: conceptleak
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
strict: true
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.superfences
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
            show_root_heading: true
            show_source: false
            inherited_members: true
            separate_signature: true
            docstring_options:
              warn_unknown_params: false
              warn_missing_types: false
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Audit a model: audit.md
      - Input files: inputs.md
      - Annotations and truth: truth.md
      - Name the leak: sources.md
      - Compare models: comparing.md
      - Reports: reports.md
      - Fit a mixed tree: mixed-tree.md
      - Ship a model: control.md
      - Find missing concepts: refine.md
      - Train: training.md
      - Train against leakage: remedies.md
      - Data sets: datasets.md
  - Method:
      - Reliance: reliance.md
      - Leakage: leakage.md
      - Meaning: meaning.md
  - Evidence:
      - Validation: validation.md
      - Speed: benchmarks.md
      - Training recipes: recipes.md
      - The tree paper: tree-paper.md
      - The pitfalls paper: pitfalls-paper.md
  - Reference:
      - Python and commands: api.md
      - The audit's JSON: json.md
      - Architecture: architecture.md
