# scripts/site builds this, from a copy of the pages that keeps their places in the repository.
site_name: fp64sim
docs_dir: !ENV FP64SIM_SITE_PAGES
use_directory_urls: false  # so that it can be read without a server
strict: true
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}

theme: {name: mkdocs, navigation_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../python]
          options:
            allow_inspection: false  # it reads the source, so nothing need be built
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
            filters: ["!^_"]

nav:
  - Overview: README.md
  - Tutorials:
      - docs/install.md
      - docs/tutorial.md
      - docs/inversion.md
      - docs/coming-from.md
      - docs/gallery.md
      - examples/README.md
  - Recipes:
      - docs/recipes/materials.md
      - docs/recipes/staggered-grids.md
      - docs/recipes/absorbing-walls.md
      - docs/recipes/time-steps.md
      - docs/recipes/steady-states.md
      - docs/recipes/measured-data.md
      - docs/recipes/sweeps.md
      - docs/recipes/fitting.md
      - docs/recipes/deconvolution.md
      - docs/recipes/gpu-cluster.md
      - docs/troubleshooting.md
  - Reference:
      - docs/config.md
      - docs/expressions.md
      - docs/kernels.md
      - docs/equations.md
      - docs/records.md
      - docs/inputs.md
      - docs/gradients.md
      - docs/commands.md
      - docs/files.md
      - docs/conv.md
      - docs/gpu.md
      - docs/clusters.md
      - docs/python.md
      - docs/frameworks.md
      - python-reference.md
      - docs/library.md
      - CHANGELOG.md
  - Explanation:
      - docs/concepts.md
      - docs/reproducibility.md
      - docs/performance.md
      - docs/architecture.md
      - docs/development.md
