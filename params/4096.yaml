# For --sizes 4096 4096 4096: 32 subgroups with 32x32 loads. From lighthouse's tuned table.
auto_wg_d0: 256
auto_wg_d1: 256
auto_sg_d0: 64
auto_sg_d1: 32
auto_k: 32
auto_load_a_d0: 32
auto_load_a_d1: 32
auto_load_b_d0: 32
auto_load_b_d1: 32
auto_prefetch_a_d0: 16
auto_prefetch_a_d1: 16
auto_prefetch_b_d0: 16
auto_prefetch_b_d1: 16
auto_nb_prefetch: 1
auto_grf: 256
