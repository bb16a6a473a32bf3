"""Convolution in one to three dimensions, its transpose and its weight gradient. `choice` is the way in.

Everything is three-dimensional here, and channels last. All paths multiply with the one register tile of `tile`.
"""
