# No CUDA version here: `--gpu` chooses the builds.
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pytorch
