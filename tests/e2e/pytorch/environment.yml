# What the tests of shoal.torch need. `./dev test` installs it in .torch/.
name: shoal-torch
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu>=2.10
  - numpy
  - onnx
  - onnxruntime
  - safetensors
  - psutil
  - pytest
