format: 1
target: b580
trials: 3
defaults: {accumulate: false}
problems:
  - {name: plain, sizes: [128, 128, 64], accumulate: true}
  - {name: up, sizes: [64, 256, 128], dtype: bf16, transpose_b: true, bias: true, activation: gelu}
  - {payload: two_layers.mlir}
