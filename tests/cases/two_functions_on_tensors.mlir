func.func @first(%a: tensor<64x64xf16>, %b: tensor<64x64xf16>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %sum = linalg.matmul ins(%a, %b : tensor<64x64xf16>, tensor<64x64xf16>) outs(%c : tensor<64x64xf32>) -> tensor<64x64xf32>
  return %sum : tensor<64x64xf32>
}

func.func @second(%a: tensor<128x64xf16>, %b: tensor<64x96xf16>, %c: tensor<128x96xf32>) -> tensor<128x96xf32> {
  %sum = linalg.matmul ins(%a, %b : tensor<128x64xf16>, tensor<64x96xf16>) outs(%c : tensor<128x96xf32>) -> tensor<128x96xf32>
  return %sum : tensor<128x96xf32>
}

// A loop that any cleanup pass would change.
func.func @unrelated(%out: memref<8xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %c1 step %c1 {
    %two = arith.addi %c1, %c1 : index
    memref.store %two, %out[%i] : memref<8xindex>
  }
  return
}
