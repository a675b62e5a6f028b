"""From the arguments to everything that the hyperparameters do not touch.

Within engine, it may import: numerics, model, arguments, curves.
"""
