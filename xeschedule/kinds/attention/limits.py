"""What the attention kind takes."""

KIND = "attention"
INPUT_TYPES = ("f16", "bf16")
OUTPUT_TYPES = ("f16", "bf16", "f32")
HEAD_SIZES = range(32, 257, 8)
LARGEST_F32 = float.fromhex("0x1.fffffep127")
