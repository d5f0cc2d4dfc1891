site_name: sobert
site_description: Language models for Stack Overflow text, and links from questions to documentation

theme:
  name: readthedocs
  navigation_depth: 3

nav:
  - index.md
  - commands.md
  - Data:
      - dumps.md
      - corpus.md
      - mining.md
      - text.md
  - Models:
      - pretraining.md
      - models.md
      - tasks.md
      - scores.md
      - hub.md
  - Documentation:
      - sites.md
      - alignment.md
  - Reference:
      - api.md
      - results.md
      - papers.md
      - architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
