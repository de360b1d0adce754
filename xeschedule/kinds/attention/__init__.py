"""Flash attention: softmax(f(Q Kᵀ)) V in one kernel, with no queries × keys buffer."""
