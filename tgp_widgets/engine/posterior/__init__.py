"""From a mixture of Gaussian posteriors to bands, δ, regions, slices and predictions.

Within engine, it may import: numerics, model, arguments, curves, problem, inference.
"""
