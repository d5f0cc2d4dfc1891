site_name: Kettle
site_url: https://k.example/v1/
copyright: FOOTER
markdown_extensions: [admonition, toc: { permalink: true }, pymdownx.highlight, pymdownx.superfences]
plugins: [search, mkdocstrings]
nav:
  - index.md
  - User guide: [guide/index.md, guide/tea.md, Care: guide/care.md, Advanced: [guide/deep/one.md]]
  - api.md
  - Project: [about.md, licence.md]
