// C = relu(C + A · B + bias): named ops on tensors, in a function over memrefs.
!A = tensor<256x128xf16>
!B = tensor<128x256xf16>
!C = tensor<256x256xf32>

func.func @matmul_bias_relu(%A: memref<256x128xf16>, %B: memref<128x256xf16>,
                            %Bias: memref<256xf32>, %C: memref<256x256xf32>) {
  %a = bufferization.to_tensor %A restrict : memref<256x128xf16> to !A
  %b = bufferization.to_tensor %B restrict : memref<128x256xf16> to !B
  %bias = bufferization.to_tensor %Bias restrict : memref<256xf32> to tensor<256xf32>
  %c = bufferization.to_tensor %C restrict writable : memref<256x256xf32> to !C
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !C

  %sum = linalg.matmul ins(%a, %b : !A, !B) outs(%c : !C) -> !C
  %rows = linalg.broadcast ins(%bias : tensor<256xf32>) outs(%empty : !C) dimensions = [0]
  %biased = linalg.add ins(%sum, %rows : !C, !C) outs(%empty : !C) -> !C
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !C) -> !C
  %relu = linalg.max ins(%biased, %zeros : !C, !C) outs(%empty : !C) -> !C

  bufferization.materialize_in_destination %relu in restrict writable %C
      : (!C, memref<256x256xf32>) -> ()
  return
}
