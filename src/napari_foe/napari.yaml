name: napari-foe
display_name: FoE denoising
visibility: public
categories: [Image Processing]
contributions:
  commands:
    - id: napari-foe.experts
      title: Fields of Experts denoising
      python_name: napari_foe.widgets.denoise.widget:ExpertsWidget
    - id: napari-foe.split_moves
      title: Split-move denoising
      python_name: napari_foe.widgets.denoise.widget:SplitMovesWidget
    - id: napari-foe.deconvolution
      title: Fields of Experts deconvolution
      python_name: napari_foe.widgets.deconvolve.widget:DeconvolutionWidget
    - id: napari-foe.compare
      title: Compare solvers
      python_name: napari_foe.widgets.compare.widget:CompareWidget
    - id: napari-foe.photograph
      title: Open a noisy photograph
      python_name: napari_foe.samples:noisy_photograph
    - id: napari-foe.micrograph
      title: Open a noisy micrograph
      python_name: napari_foe.samples:noisy_micrograph
    - id: napari-foe.z_stack
      title: Open a simulated dim z-stack
      python_name: napari_foe.samples:dim_stack_layers
    - id: napari-foe.movie
      title: Open a simulated dim movie
      python_name: napari_foe.samples:dim_movie_layers
    - id: napari-foe.camera_frame
      title: Open a simulated raw camera frame
      python_name: napari_foe.samples:camera_frame_layers
    - id: napari-foe.spots
      title: Open a simulated field of faint spots
      python_name: napari_foe.samples:spot_frame_layers
    - id: napari-foe.moving
      title: Open a simulated movie that moves
      python_name: napari_foe.samples:moving_movie_layers
    - id: napari-foe.section
      title: Open a noisy stained section
      python_name: napari_foe.samples:stained_section_layers
    - id: napari-foe.electrons
      title: Open a simulated electron micrograph
      python_name: napari_foe.samples:electron_micrograph_layers
    - id: napari-foe.read
      title: Open a result, or a microscope's own file
      python_name: napari_foe.io.layers:get_reader
    - id: napari-foe.write_tiff
      title: Save image layers as OME-TIFF
      python_name: napari_foe.io.layers:write_layers
    - id: napari-foe.write_zarr
      title: Save image layers as OME-Zarr
      python_name: napari_foe.io.layers:write_layers
  readers:
    - command: napari-foe.read
      filename_patterns:
        ["*.tif", "*.tiff", "*.zarr", "*.nd2", "*.czi", "*.lsm", "*.lif", "*.dv", "*.r3d", "*.mrc", "*.map", "*.rec"]
      accepts_directories: true
  writers:
    - command: napari-foe.write_tiff
      display_name: TIFF with scale
      # Unless it is told which, napari takes the writer with the longest suffix that fits, and then
      # the one with the fewest types of layer. So these leave a TIFF to napari's own.
      layer_types: ["image+", "labels*"]
      filename_extensions: [".tif", ".tiff"]
    - command: napari-foe.write_zarr
      display_name: OME-Zarr
      layer_types: ["image+", "labels*"]
      filename_extensions: [".ome.zarr", ".zarr"]
  widgets:
    - command: napari-foe.experts
      display_name: Fields of Experts denoising
    - command: napari-foe.split_moves
      display_name: Split-move denoising
    - command: napari-foe.deconvolution
      display_name: Fields of Experts deconvolution
    - command: napari-foe.compare
      display_name: Compare solvers
  sample_data:
    - command: napari-foe.z_stack
      key: z-stack
      display_name: Dim z-stack with its PSF (simulated)
    - command: napari-foe.movie
      key: movie
      display_name: Dim calcium movie (simulated)
    - command: napari-foe.camera_frame
      key: camera-frame
      display_name: Raw camera frame (simulated)
    - command: napari-foe.photograph
      key: photograph
      display_name: Noisy photograph
    - command: napari-foe.micrograph
      key: micrograph
      display_name: Noisy micrograph
    - command: napari-foe.spots
      key: spots
      display_name: Faint spots (simulated)
    - command: napari-foe.moving
      key: moving
      display_name: Moving specimen (simulated)
    - command: napari-foe.section
      key: section
      display_name: Noisy stained section
    - command: napari-foe.electrons
      key: electrons
      display_name: Electron micrograph (simulated)
  menus:
    napari/layers/filter:
      - command: napari-foe.experts
      - command: napari-foe.split_moves
      - command: napari-foe.deconvolution
