# What pip cannot choose for itself: its torch for Linux brings gigabytes of CUDA.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu>=2.4,<3
  - pip
