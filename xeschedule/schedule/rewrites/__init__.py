"""What LLVM 22's transform ops and passes cannot do. Each module says which gap it fills.

A rewrite takes a module that holds one layer, and changes nothing where it is not needed.
"""
