"""From a lowered module to SPIR-V, launch.json, native code and its statistics."""
