"""Ways to write a matmul in linalg, each with its result in NumPy."""

import numpy as np

TYPES = """
!H = tensor<32x32xf16>
!F = tensor<32x32xf32>
!MH = memref<32x32xf16>
!MF = memref<32x32xf32>
#id = affine_map<(i, j) -> (i, j)>
"""
ZERO = "%zero = arith.constant dense<0.0> : !F"
AB = f"{ZERO} %ab = linalg.matmul ins(%a, %b : !H, !H) outs(%zero : !F) -> !F"

# By name: the function, the number of kernels, and the written buffers from the read ones.
FORMS = {
    "in place, with a temporary and a global": (
        """
        memref.global "private" constant @twos : memref<32xf32> = dense<2.0>
        func.func @f(%a: !MH, %b: !MH, %c: !MF) {
          %t = memref.alloc() : !MF
          %twos = memref.get_global @twos : memref<32xf32>
          linalg.broadcast ins(%twos : memref<32xf32>) outs(%t : !MF) dimensions = [0]
          linalg.matmul ins(%a, %b : !MH, !MH) outs(%t : !MF)
          linalg.mul ins(%t, %c : !MF, !MF) outs(%c : !MF)
          memref.dealloc %t : !MF
          return
        }""",
        1,
        lambda a, b, c: {"arg2": (a @ b + 2) * c},
    ),
    "overwrites what a later matmul reads": (
        """
        func.func @f(%a: !MH, %b: !MH, %c: !MF, %d: !MF) {
          %old = memref.alloc() : !MF
          memref.copy %c, %old : !MF to !MF
          linalg.matmul ins(%a, %b : !MH, !MH) outs(%c : !MF)
          linalg.matmul ins(%b, %a : !MH, !MH) outs(%old : !MF)
          memref.copy %old, %d : !MF to !MF
          return
        }""",
        2,
        lambda a, b, c: {"arg2": a @ b + c, "arg3": b @ a + c},
    ),
    "accumulates twice": (
        """
        func.func @f(%a: !MH, %b: !MH, %c: !MF) {
          linalg.matmul ins(%a, %b : !MH, !MH) outs(%c : !MF)
          linalg.matmul ins(%b, %b : !MH, !MH) outs(%c : !MF)
          return
        }""",
        2,
        lambda a, b, c: {"arg2": c + a @ b + b @ b},
    ),
    "a 16-bit accumulator": (
        """
        func.func @f(%a: !MH, %b: !MH, %c: !MH) {
          linalg.matmul ins(%a, %b : !MH, !MH) outs(%c : !MH)
          return
        }""",
        1,
        lambda a, b, c: {"arg2": a @ b + c},
    ),
    "a tensor argument as outs is not written": (
        """
        func.func @f(%a: !H, %unused: tensor<3xbf16>, %c: !F) -> !F {
          %r = linalg.matmul ins(%a, %a : !H, !H) outs(%c : !F) -> !F
          return %r : !F
        }""",
        1,
        lambda a, _, c: {"result0": a @ a + c},
    ),
    "a scalar argument, map and elementwise": (
        f"""
        func.func @f(%a: !H, %b: !H, %alpha: f32, %v: tensor<32xf32>) -> !F {{
          {AB}
          %s = linalg.map ins(%ab : !F) outs(%zero : !F) (%x: f32, %out: f32) {{
            %y = arith.mulf %x, %alpha : f32
            linalg.yield %y : f32
          }}
          %r = linalg.elementwise kind=#linalg.elementwise_kind<sub>
              indexing_maps = [affine_map<(i, j) -> (i)>, #id, #id]
              ins(%v, %s : tensor<32xf32>, !F) outs(%zero : !F) -> !F
          return %r : !F
        }}""",
        1,
        lambda a, b, alpha, v: {"result0": v[:, None] - a @ b * alpha},
    ),
    "matvec on memrefs": (
        """
        func.func @f(%a: memref<48x32xf16>, %x: memref<32xf16>, %y: memref<48xf32>) {
          linalg.matvec ins(%a, %x : memref<48x32xf16>, memref<32xf16>) outs(%y : memref<48xf32>)
          return
        }""",
        1,
        lambda a, x, y: {"arg2": a @ x + y},
    ),
    "a value and its activation are both returned": (
        f"""
        func.func @f(%a: !H, %b: !H) -> (!F, !F, !F) {{
          {AB}
          %r = arith.maximumf %ab, %zero : !F
          return %ab, %r, %r : !F, !F, !F
        }}""",
        3,
        lambda a, b: {f"result{i}": np.maximum(a @ b, 0 if i else -np.inf) for i in range(3)},
    ),
    "a gate from a later, smaller matmul": (
        f"""
        func.func @f(%a: !H, %b: !H, %v: tensor<32xf16>) -> !F {{
          {AB}
          %z = arith.constant dense<0.0> : tensor<32xf32>
          %g = linalg.matvec ins(%b, %v : !H, tensor<32xf16>) outs(%z : tensor<32xf32>)
              -> tensor<32xf32>
          %gs = linalg.broadcast ins(%g : tensor<32xf32>) outs(%zero : !F) dimensions = [1]
          %r = arith.mulf %ab, %gs : !F
          return %r : !F
        }}""",
        2,
        lambda a, b, v: {"result0": a @ b * (b @ v)[:, None]},
    ),
    "weights that are a splat, or computed from constants": (
        """
        func.func @f(%a: tensor<3x2xbf16>) -> tensor<3x4xf32> {
          %q = arith.constant dense<[[1, -2], [3, 4]]> : tensor<2x2xi8>
          %w = arith.sitofp %q : tensor<2x2xi8> to tensor<2x2xbf16>
          %z = arith.constant dense<0.0> : tensor<3x2xbf16>
          %h = linalg.matmul ins(%a, %w : tensor<3x2xbf16>, tensor<2x2xbf16>)
              outs(%z : tensor<3x2xbf16>) -> tensor<3x2xbf16>
          %v = arith.constant dense<0.5> : tensor<2x4xbf16>
          %c = arith.constant dense<1.0> : tensor<3x4xf32>
          %r = linalg.matmul ins(%h, %v : tensor<3x2xbf16>, tensor<2x4xbf16>)
              outs(%c : tensor<3x4xf32>) -> tensor<3x4xf32>
          return %r : tensor<3x4xf32>
        }""",
        2,
        lambda a: {"result0": a @ [[1, -2], [3, 4]] @ np.full((2, 4), 0.5) + 1},
    ),
    "junk in the padding stays out of the next sum": (
        """
        !S = tensor<3x5xf16>
        func.func @f(%a: tensor<3x2x2xf16>, %b: tensor<4x5xf16>, %c: tensor<5x5xf16>) -> !S {
          %flat = tensor.collapse_shape %a [[0], [1, 2]] : tensor<3x2x2xf16> into tensor<3x4xf16>
          %z = arith.constant dense<0.0> : !S
          %h = linalg.matmul ins(%flat, %b : tensor<3x4xf16>, tensor<4x5xf16>) outs(%z : !S) -> !S
          %v = arith.constant dense<[1.0, 2.0, 4.0, 2.0, 1.0]> : tensor<5xf16>
          %vs = linalg.broadcast ins(%v : tensor<5xf16>) outs(%z : !S) dimensions = [0]
          %d = arith.divf %h, %vs : !S
          %r = linalg.matmul ins(%d, %c : !S, tensor<5x5xf16>) outs(%z : !S) -> !S
          return %r : !S
        }""",
        2,
        lambda a, b, c: {"result0": a.reshape(3, 4) @ b / [1, 2, 4, 2, 1] @ c},
    ),
    "a private helper is part of its caller": (
        f"""
        func.func private @product(%a: !H, %b: !H) -> !F {{ {AB} return %ab : !F }}
        func.func @"my net/1"(%a: !H, %b: !H) -> !F {{
          %p = call @product(%a, %b) : (!H, !H) -> !F
          %q = call @product(%b, %a) : (!H, !H) -> !F
          %r = arith.subf %p, %q : !F
          return %r : !F
        }}""",
        2,
        lambda a, b: {"result0": a @ b - b @ a},
    ),
}
