"""What is computed: the problem record, linalg builders and the reader of modules."""
