// C += A · B, on the caller's memrefs.
func.func @matmul(%a: memref<256x128xf16>, %b: memref<128x256xf16>, %c: memref<256x256xf32>) {
  linalg.matmul ins(%a, %b : memref<256x128xf16>, memref<128x256xf16>)
                outs(%c : memref<256x256xf32>)
  return
}
