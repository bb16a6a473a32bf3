"""The Numba kernels, and the threads and buffers that they run on. They know arrays, not graphs."""
