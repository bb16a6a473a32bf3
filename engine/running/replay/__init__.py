"""Work that is repeated is recorded, and then replayed without the Python that chose its kernels."""
