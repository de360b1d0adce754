"""How a kernel is tiled: knobs, their values and the files that hold them. It knows no kind."""
