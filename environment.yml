# Everything that building, testing and linting Shoal needs. `./dev` installs it in .deps/.
name: shoal
channels:
  - conda-forge
dependencies:
  # build
  - gxx_linux-64=14
  - cmake>=3.28
  - ninja
  - ccache
  - mold
  - pkg-config
  # packages
  - patchelf
  - scikit-build-core
  - wheel
  # transport
  - zeromq=4.3.5
  - cppzmq=4.11
  - libsodium
  - capnproto=1.5
  - openmpi=5.0
  # compute
  - onednn=3.13=*omp*
  - libhwy=1.4
  # models
  - libonnx=1.22
  - libprotobuf=7.35
  - flatbuffers
  - snappy
  - onnxruntime-cpp  # for its header
  # data
  - libarrow=25
  - libparquet=25
  - libzip
  - xxhash
  - libabseil
  # serving
  - libgrpc=1.82
  - prometheus-cpp
  - simdjson
  - zlib
  # command
  - cli11
  - tomlplusplus
  - nlohmann_json
  - fmt
  # Python module
  - python=3.12
  - numpy
  - nanobind
  # tests and linters
  - pip
  - pytest
  - psutil
  - onnxruntime
  - safetensors
  - pyarrow-core=25
  - gtest
  - gmock
  - clang-tools=22
  - clang-22  # holds the built-in headers that clang-tidy needs
  - ruff
  - mypy
  - pip:
      - onnx==1.22.*  # for its test suite
      - tensorboard  # reads the event files in tests
