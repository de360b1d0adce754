// A residual add and the RMS norm after it, as one kernel that stores both.
!Rows = tensor<50x576xbf16>
!Wide = tensor<50x576xf32>
!Sums = tensor<50xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>

func.func @residual_rms_norm(%x: !Rows, %update: !Rows, %weight: tensor<576xbf16>) -> (!Rows, !Rows) {
  %residual = arith.addf %x, %update : !Rows
  %wide = arith.extf %residual : !Rows to !Wide
  %squares = arith.mulf %wide, %wide : !Wide
  %zeros = arith.constant dense<0.0> : !Sums
  %sums = linalg.reduce { arith.addf } ins(%squares : !Wide) outs(%zeros : !Sums) dimensions = [1]
  %empty = tensor.empty() : !Rows
  %normal = linalg.generic {indexing_maps = [#all, #row, #column, #all],
                            iterator_types = ["parallel", "parallel"]}
      ins(%wide, %sums, %weight : !Wide, !Sums, tensor<576xbf16>) outs(%empty : !Rows) {
  ^bb0(%value: f32, %sum: f32, %w: bf16, %unused: bf16):
    %length = arith.constant 576.0 : f32
    %eps = arith.constant 1.0e-5 : f32
    %mean = arith.divf %sum, %length : f32
    %variance = arith.addf %mean, %eps : f32
    %scale = math.rsqrt %variance : f32
    %scaled = arith.mulf %value, %scale : f32
    %narrow = arith.truncf %scaled : f32 to bf16
    %weighted = arith.mulf %narrow, %w : bf16
    linalg.yield %weighted : bf16
  } -> !Rows
  return %residual, %normal : !Rows, !Rows
}
