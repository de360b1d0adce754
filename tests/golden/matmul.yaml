{auto_wg_d0: 32, auto_wg_d1: 32, auto_sg_d0: 16, auto_sg_d1: 16, auto_k: 32,
 auto_load_a_d0: 16, auto_load_a_d1: 32, auto_load_b_d0: 32, auto_load_b_d1: 16,
 auto_prefetch_a_d0: 16, auto_prefetch_a_d1: 16, auto_prefetch_b_d0: 16, auto_prefetch_b_d1: 16,
 auto_nb_prefetch: 1, auto_grf: 256}
