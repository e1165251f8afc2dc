specrun: 1
description: 100 cases for `specrun bench`. With MORE_WORK=10 in the environment, `settle` does 10% more work.
tests:
  - name: settle
    kernel: kernels.py:settle
    setup: import os
    matrix: {turns: [100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 51200]}
    tensors: {x: {shape: [131072]}, out: {shape: [131072]}}
    args:
      steps: turns + turns * int(os.environ.get("MORE_WORK", 0)) // 100
      BLOCK: 512
    grid: [256]
    expect: {out: 2 * x}

  - name: add
    kernel: kernels.py:add
    dtypes: [float16, float32]
    matrix: {N: [3]}
    bench:
      N: [
        16384, 32768, 49152, 65536, 98304,
        131072, 163840, 196608, 229376, 262144,
        327680, 393216, 458752, 524288, 655360,
        786432, 1048576, 1572864, 2097152, 4194304,
      ]
    tensors:
      x: {shape: [N], values: "torch.rand(1024).repeat(N // 1024)"}
      y: {shape: [N], values: x}
      out: {shape: [N]}
    args: {BLOCK: 1024}
    grid: ["triton.cdiv(N, BLOCK)"]
    expect: {out: x + y}
    bytes: 3 * x.nbytes

  - name: softmax
    template: softmax
    dtypes: [float16, float32]
    bench:
      shape: [
        [32, 256], [32, 512], [32, 1024], [32, 2048], [32, 4096],
        [128, 256], [128, 512], [128, 1024], [128, 2048], [128, 4096],
        [256, 256], [256, 512], [256, 1024], [256, 2048], [256, 4096],
      ]
    bytes: 2 * x.nbytes

  - name: matmul
    template: matmul
    dtypes: [float16]
    bench:
      M, N, K: [
        [128, 128, 64], [128, 128, 128], [128, 128, 256], [128, 128, 512], [128, 128, 1024],
        [256, 256, 64], [256, 256, 128], [256, 256, 256], [256, 256, 512], [256, 256, 1024],
        [512, 512, 64], [512, 512, 128], [512, 512, 256], [512, 512, 512], [512, 512, 1024],
        [1024, 1024, 64], [1024, 1024, 128], [1024, 1024, 256], [1024, 1024, 512], [1024, 1024, 1024],
      ]
    flops: 2 * M * N * K
