// softmax(q · kᵀ / 8 + padding) · v, for 4 heads of 50 tokens, as one kernel. The heads share
// `padding`, which is 0 for a key that counts and -inf for one that does not.
!Heads = tensor<4x50x64xf16>
!Sums = tensor<4x50x64xf32>
!Scores = tensor<4x50x50xf32>

func.func @attention(%q: !Heads, %k: !Heads, %v: !Heads, %padding: tensor<50xf32>) -> !Heads {
  %no_scores = arith.constant dense<0.0> : !Scores
  %products = linalg.contract
      indexing_maps = [affine_map<(h, i, j, d) -> (h, i, d)>, affine_map<(h, i, j, d) -> (h, j, d)>,
                       affine_map<(h, i, j, d) -> (h, i, j)>]
      ins(%q, %k : !Heads, !Heads) outs(%no_scores : !Scores) -> !Scores

  %scale = arith.constant dense<0.125> : !Scores
  %scaled = arith.mulf %products, %scale : !Scores
  %empty = tensor.empty() : !Scores
  %mask = linalg.broadcast ins(%padding : tensor<50xf32>) outs(%empty : !Scores) dimensions = [0, 1]
  %scores = arith.addf %scaled, %mask : !Scores

  %softmax = linalg.softmax dimension(2) ins(%scores : !Scores) outs(%empty : !Scores) -> !Scores
  %weights = arith.truncf %softmax : !Scores to tensor<4x50x50xf16>

  %no_sums = arith.constant dense<0.0> : !Sums
  %sums = linalg.batch_matmul ins(%weights, %v : tensor<4x50x50xf16>, !Heads)
      outs(%no_sums : !Sums) -> !Sums
  %result = arith.truncf %sums : !Sums to !Heads
  return %result : !Heads
}
