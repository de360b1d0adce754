# The matmuls of one Llama-3-8B layer, for one new token.
#   xeschedule tune --job tuner/llama3-8b-decode.yaml -o llama3-8b.yaml
format: 1
trials: 60
defaults: {dtype: bf16, out_dtype: bf16, transpose_b: true, accumulate: false}
problems:
  - {name: qkv, sizes: [1, 6144, 4096]}  # 32 query, 8 key and 8 value heads of 128
  - {name: attention output, sizes: [1, 4096, 4096], accumulate: true}  # onto the residual
  - {name: gate, sizes: [1, 14336, 4096], activation: silu}
  - {name: up, sizes: [1, 14336, 4096]}
  - {name: down, sizes: [1, 4096, 14336], accumulate: true}
