"""The kinds of kernel. `kind` says what each provides, and `registry` lists them."""
