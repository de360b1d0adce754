func.func @first(%a: memref<64x64xf16>, %b: memref<64x64xf16>, %c: memref<64x64xf32>) {
  %ta = bufferization.to_tensor %a restrict : memref<64x64xf16> to tensor<64x64xf16>
  %tb = bufferization.to_tensor %b restrict : memref<64x64xf16> to tensor<64x64xf16>
  %tc = bufferization.to_tensor %c restrict writable : memref<64x64xf32> to tensor<64x64xf32>
  %sum = linalg.matmul ins(%ta, %tb : tensor<64x64xf16>, tensor<64x64xf16>) outs(%tc : tensor<64x64xf32>) -> tensor<64x64xf32>
  bufferization.materialize_in_destination %sum in restrict writable %c : (tensor<64x64xf32>, memref<64x64xf32>) -> ()
  return
}

// Bias and ReLU as named ops.
func.func @second(%a: memref<128x64xf16>, %b: memref<64x96xf16>, %bias: memref<96xf32>, %c: memref<128x96xf32>) {
  %ta = bufferization.to_tensor %a restrict : memref<128x64xf16> to tensor<128x64xf16>
  %tb = bufferization.to_tensor %b restrict : memref<64x96xf16> to tensor<64x96xf16>
  %tbias = bufferization.to_tensor %bias restrict : memref<96xf32> to tensor<96xf32>
  %tc = bufferization.to_tensor %c restrict writable : memref<128x96xf32> to tensor<128x96xf32>
  %sum = linalg.matmul ins(%ta, %tb : tensor<128x64xf16>, tensor<64x96xf16>) outs(%tc : tensor<128x96xf32>) -> tensor<128x96xf32>
  %empty = tensor.empty() : tensor<128x96xf32>
  %rows = linalg.broadcast ins(%tbias : tensor<96xf32>) outs(%empty : tensor<128x96xf32>) dimensions = [0]
  %biased = linalg.add ins(%rows, %sum : tensor<128x96xf32>, tensor<128x96xf32>) outs(%empty : tensor<128x96xf32>) -> tensor<128x96xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<128x96xf32>) -> tensor<128x96xf32>
  %relu = linalg.max ins(%biased, %zeros : tensor<128x96xf32>, tensor<128x96xf32>) outs(%empty : tensor<128x96xf32>) -> tensor<128x96xf32>
  bufferization.materialize_in_destination %relu in restrict writable %c : (tensor<128x96xf32>, memref<128x96xf32>) -> ()
  return
}

func.func @benchmark(%a: memref<128x64xf16>, %b: memref<64x96xf16>, %bias: memref<96xf32>, %c: memref<128x96xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  scf.for %i = %c0 to %c9 step %c1 {
    func.call @second(%a, %b, %bias, %c) : (memref<128x64xf16>, memref<64x96xf16>, memref<96xf32>, memref<128x96xf32>) -> ()
  }
  return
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
