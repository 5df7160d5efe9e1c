site_name: staymode
site_dir: build/site
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, { toc: { permalink: true } }]
validation: { anchors: warn, omitted_files: warn }
nav:
  - index.md
  - Tutorials:
      - tutorial-logs.md
      - vehicles.md
      - planning.md
      - tutorial-gymnasium.md
      - regression.md
  - Topics:
      - experts.md
      - certificate.md
      - missions.md
      - exploring.md
      - logs.md
      - report.md
      - studies.md
      - files.md
      - method.md
  - Look up:
      - reference.md
      - command-line.md
      - benchmarks.md
      - troubleshooting.md
