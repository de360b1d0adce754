// The softmax of each row of f16 logits, computed in f32.
!Logits = tensor<64x1000xf16>
!Wide = tensor<64x1000xf32>

func.func @softmax(%logits: !Logits) -> !Wide {
  %wide = arith.extf %logits : !Logits to !Wide
  %empty = tensor.empty() : !Wide
  %probabilities = linalg.softmax dimension(1) ins(%wide : !Wide) outs(%empty : !Wide) -> !Wide
  return %probabilities : !Wide
}
