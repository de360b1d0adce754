# The norms of Llama-3-8B, and the softmax over its vocabulary.
#   xeschedule tune --job tuner/llama3-8b-rows.yaml -o llama3-8b.yaml
format: 1
trials: 20
problems:
  - {name: norm, op: rms-norm, dtype: bf16, sizes: [[1, 2048], 4096]}  # decode, and prefill
  - {name: sampling, op: softmax, dtype: f32, sizes: [1, 128256]}
