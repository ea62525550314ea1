site_name: npt_sklearn
theme:
  name: readthedocs
  highlightjs: false  # it would load a script from the web
  navigation_depth: 2
extra_css: [style.css]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true  # the estimators' docstrings are put together on import
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warnings: false }  # it would ask for a type on each result
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
nav:
  - Getting started: index.md
  - Tutorial: tutorial.md
  - Jobs:
      - forecast.md
      - children.md
      - churn.md
      - pricing.md
      - entities.md
      - review.md
  - Guides:
      - input.md
      - targets.md
      - tuning.md
      - uncertainty.md
      - explain.md
      - serving.md
      - large.md
  - Results:
      - benchmarks.md
      - papers.md
      - benchmark-script.md
  - Reference:
      - method.md
      - api.md
      - What is new: whats-new.md
      - format.md
      - contributing.md
