site_name: memhead
site_description: Classifiers that keep learning
site_dir: build/site
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

# Under `strict`, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Or each page would fetch fonts from Google.
  features: [navigation.sections, navigation.footer, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search:
      # So that "calibrate" finds `Model.calibrate`.
      separator: '[\s\-.,:()\[\]]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_object_full_path: true
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - The ideas: ideas.md
  - Guides:
      - Tickets: guides/tickets.md
      - Bookkeeping: guides/bookkeeping.md
      - Photos: guides/photos.md
      - Tables: guides/tables.md
      - Labelling: guides/labelling.md
      - Deploying: guides/deploying.md
      - Research: guides/research.md
  - Reference:
      - Commands: reference/commands.md
      - Python API:
          - memhead: reference/api.md
          - memhead.nn: reference/api-nn.md
          - memhead.river: reference/api-river.md
      - Inputs: reference/inputs.md
      - Encoders: reference/encoders.md
      - Models: reference/models.md
      - Decisions: reference/decisions.md
      - Following change: reference/following.md
      - Mending: reference/mending.md
      - Adapting: reference/adapting.md
      - The page: reference/page.md
      - The server: reference/server.md
      - Export: reference/export.md
      - Ray: reference/ray.md
      - River: reference/river.md
      - Growing head: reference/growing-head.md
      - Memory Head: reference/memory-head.md
      - PyTorch: reference/pytorch.md
      - Benchmarks: reference/bench.md
      - File format: reference/file-format.md
      - Limits: reference/limits.md
  - Figures:
      - Accuracy: figures/accuracy.md
      - Speed: figures/speed.md
      - The papers' claims: figures/claims.md
      - Claims with a backbone: figures/claims-backbone.md
      - Data: figures/data.md
