"""The ways in: problems and modules, the graph that they become, and its partition into kernels."""
