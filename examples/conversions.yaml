# xeschedule layouts examples/conversions.yaml
format: 1
conversions:
  # What a matmul does with A: one load of 32 rows feeds four DPAS.
  - name: split a load into DPAS tiles
    type: 64x32xf16
    source: {sg_layout: [2, 2], sg_data: [32, 16], inst_data: [32, 16]}
    target: {sg_layout: [2, 2], sg_data: [32, 16], inst_data: [8, 16]}

  # B is loaded with two rows in each 32-bit word. Taking them apart costs a move for each row.
  - name: unpack pairs of rows
    type: vector<32x16xf16>
    source: "#xegpu.layout<inst_data = [32, 16], lane_layout = [1, 16], lane_data = [2, 1]>"
    target: "#xegpu.layout<inst_data = [8, 16], lane_layout = [1, 16], lane_data = [1, 1]>"

  # This would go through shared memory, which LLVM 22 cannot do.
  - name: from a square of subgroups to a column
    type: 64x32xf32
    source: {sg_layout: [2, 2], sg_data: [32, 16]}
    target: {sg_layout: [4, 1], sg_data: [16, 32]}
