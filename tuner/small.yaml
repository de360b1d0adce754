# Two small problems, to see a job through in seconds.
#   xeschedule tune --job tuner/small.yaml -o small.yaml --report small.html
format: 1
trials: 8
problems:
  - name: square
    sizes: [256, 256, 256]
  - name: linear
    sizes: [77, 384, 128]
    transpose_b: true
    accumulate: false
    bias: true
    activation: relu
    params: {auto_k: 32}  # pinned
