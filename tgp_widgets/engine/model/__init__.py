"""The ingredients: transforms, corrections, kernels, likelihoods, noise and designs.

Within engine, it may import: numerics.
"""
