"""Make oneDNN generate its Battlemage matmul kernels with no card, and keep their machine code.

Intel's GPU driver presents a B580 that takes programs and runs nothing, which is all that creating
a primitive needs. `listings` starts this file in a process of its own on that driver.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

NO_CARD = {
    "NEOReadDebugKeys": "1",
    "ProductFamilyOverride": "bmg",
    "HardwareInfoOverride": "5x4x8",
    "ForceDeviceId": "e20b",
    "SetCommandStreamReceiver": "2",
    "UseAubStream": "0",
    "UseExternalAllocatorForSshAndDsh": "0",
    "UseBindlessMode": "0",
    "NEO_CACHE_PERSISTENT": "0",
    "ONEDNN_JIT_DUMP": "1",
    "ONEDNN_VERBOSE": "profile_create,debuginfo=10",
}
DEPENDENCIES = ("libtbb.so.12", "libintlc.so.5", "libsvml.so", "libimf.so", "libsycl.so.9")
# From dnnl_types.h and dnnl_common_types.h.
TYPES = {"f16": 1, "bf16": 2, "f32": 3, "i32": 4, "i8": 5, "u4": 12}
GPU_ENGINE, F16_MATH, WEIGHTS, BOTH_AXES = 2, 2, 33, 3
GROUP_SIZE = 128


def listings(case, library, tools, cache):
    """The assembly of each kernel of a case, such as "4096x4096x4096_NT_f16-f16-f16", and the log.

    A case is generated once, and then read from its folder in `cache`.
    """
    folder = cache / case
    if not any(folder.glob("*.asm")):
        if library is None:
            sys.exit(f"{cache} has no {case}; give --library, the libdnnl.so.3 of oneDNN's wheel")
        folder.mkdir(parents=True, exist_ok=True)
        driver = tools / "bin" / "with-intel-driver"
        with (folder / "log.txt").open("w") as log:
            subprocess.run(
                [driver, sys.executable, Path(__file__).resolve(), library.resolve(), case],
                cwd=folder,
                env=os.environ | NO_CARD | {"OCL_ICD_VENDORS": str(tools / "vendors")},
                stdout=log,
                stderr=log,
                timeout=600,
                check=True,
            )
        for binary in folder.glob("*.bin"):
            words = [tools / "intel/usr/bin/iga64", "-d", "-p=2", binary]
            subprocess.run([driver, *words, "-o", binary.with_suffix(".asm")], capture_output=True)
    texts = [path.read_text() for path in sorted(folder.glob("*.asm"))]
    return texts, (folder / "log.txt").read_text()


def create_primitive(library, case):
    for name in DEPENDENCIES:
        ctypes.CDLL(str(library.with_name(name)), ctypes.RTLD_GLOBAL)
    dnnl, pair = ctypes.CDLL(str(library)), ctypes.c_int64 * 2

    def create(name, *arguments):
        handle = ctypes.c_void_p()
        if status := getattr(dnnl, f"dnnl_{name}")(ctypes.byref(handle), *arguments):
            sys.exit(f"dnnl_{name} failed with status {status}")
        return handle

    def matrix(rows, columns, dtype, layout):
        strides = pair(columns, 1) if layout == "N" else pair(1, rows)
        shape = pair(rows, columns)
        return create("memory_desc_create_with_strides", 2, shape, TYPES[dtype], strides)

    sizes, layouts, types = case.split("_")
    (m, n, k), (a, b, c) = map(int, sizes.split("x")), types.split("-")
    engine = create("engine_create", GPU_ENGINE, ctypes.c_size_t(0))
    attributes = create("primitive_attr_create")
    if a != b:  # The weights are quantized.
        dnnl.dnnl_primitive_attr_set_fpmath_mode_v2(attributes, F16_MATH, 1)
        groups = pair(GROUP_SIZE, 1)
        dnnl.dnnl_primitive_attr_set_scales(attributes, WEIGHTS, BOTH_AXES, 2, groups, TYPES[a])
    operands = matrix(m, k, a, layouts[0]), matrix(k, n, b, layouts[1]), None, matrix(m, n, c, "N")
    description = create("matmul_primitive_desc_create", engine, *operands, attributes)
    create("primitive_create", description)


if __name__ == "__main__":
    create_primitive(Path(sys.argv[1]), sys.argv[2])
    ctypes.CDLL(None).fflush(None)
    os._exit(0)  # The driver's clean-up would wait for a card.
