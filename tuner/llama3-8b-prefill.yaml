# The matmuls of one Llama-3-8B layer, for a prompt of 2048 tokens.
#   xeschedule tune --job tuner/llama3-8b-prefill.yaml -o llama3-8b.yaml
format: 1
trials: 60
defaults: {dtype: bf16, out_dtype: bf16, transpose_b: true, accumulate: false}
problems:
  - {name: qkv, sizes: [2048, 6144, 4096]}  # 32 query, 8 key and 8 value heads of 128
  - {name: attention output, sizes: [2048, 4096, 4096], accumulate: true}  # onto the residual
  - {name: gate, sizes: [2048, 14336, 4096], activation: silu}
  - {name: up, sizes: [2048, 14336, 4096]}
  - {name: down, sizes: [2048, 4096, 14336], accumulate: true}
