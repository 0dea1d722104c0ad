"""WGSL, the language of WebGPU. Unlike CUDA and OpenCL it is not a kind of C, so it overrides more of the printer."""
