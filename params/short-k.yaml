# For --sizes 32768 32768 32: two K steps. From lighthouse's tuned table.
auto_wg_d0: 256
auto_wg_d1: 256
auto_sg_d0: 64
auto_sg_d1: 32
auto_k: 16
auto_load_a_d0: 8
auto_load_a_d1: 16
auto_load_b_d0: 16
auto_load_b_d1: 16
auto_prefetch_a_d0: 8
auto_prefetch_a_d1: 16
auto_prefetch_b_d0: 8
auto_prefetch_b_d1: 32
auto_nb_prefetch: 2
auto_nb_prefetch_b: 1
auto_grf: 256
