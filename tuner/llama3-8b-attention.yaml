# The attention of Llama-3-8B: 32 heads of 128 on 8 of keys and values.
#   xeschedule tune --job tuner/llama3-8b-attention.yaml -o llama3-8b.yaml
format: 1
trials: 40
defaults: {op: attention, dtype: bf16, heads: 32, kv_heads: 8, causal: true}
problems:
  - {name: short prompt, sizes: [512, 512, 128]}
  - {name: long prompt, sizes: [8192, 8192, 128]}
  - {name: decode with a short cache, sizes: [1, 512, 128]}
  - {name: decode with a long cache, sizes: [1, 32768, 128]}
