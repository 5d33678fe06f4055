site_name: napari-foe
theme:
  name: readthedocs
nav:
  - index.md
  - tutorial.md
  - Tasks:
      - tasks/vendor-file.md
      - tasks/z-stack.md
      - tasks/spots.md
      - tasks/movie.md
      - tasks/moving.md
      - tasks/camera-frame.md
      - tasks/deconvolution.md
      - tasks/histology.md
      - tasks/photograph.md
      - tasks/reviewer.md
      - command.md
  - Using it:
      - benchmarks/measurements.md
      - choosing.md
      - stacks.md
      - noise.md
      - deconvolution.md
      - evidence.md
      - widgets.md
      - large-data.md
      - scripting.md
      - training.md
      - limits.md
  - Reference:
      - energies.md
      - noise-model.md
      - models.md
      - api.md
      - architecture.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/stacks.md
      - benchmarks/movies.md
      - benchmarks/evidence.md
      - benchmarks/dim_light.md
      - benchmarks/noise.md
      - benchmarks/deconvolution.md
      - benchmarks/quality.md
      - benchmarks/experts_speed.md
      - benchmarks/paper.md
      - benchmarks/split_moves_speed.md
      - benchmarks/poster.md
      - benchmarks/large_data.md
      - benchmarks/window.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
