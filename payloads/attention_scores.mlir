// q · kᵀ / 8 + mask, for 4 heads of 50 tokens. All heads share the mask.
!QK = tensor<4x50x64xf16>
!Mask = tensor<50x50xf32>
!Scores = tensor<4x50x50xf32>

func.func @attention_scores(%q: !QK, %k: !QK, %mask: !Mask) -> !Scores {
  %zeros = arith.constant dense<0.0> : !Scores
  %sum = linalg.contract
      indexing_maps = [affine_map<(h, i, j, d) -> (h, i, d)>, affine_map<(h, i, j, d) -> (h, j, d)>,
                       affine_map<(h, i, j, d) -> (h, i, j)>]
      ins(%q, %k : !QK, !QK) outs(%zeros : !Scores) -> !Scores

  %scale = arith.constant dense<0.125> : !Scores
  %scaled = arith.mulf %sum, %scale : !Scores
  %empty = tensor.empty() : !Scores
  %masks = linalg.broadcast ins(%mask : !Mask) outs(%empty : !Scores) dimensions = [0]
  %scores = arith.addf %scaled, %masks : !Scores
  return %scores : !Scores
}
