"""Held-out validation, cross-validation, and the test for discrepancy.

Within engine, it may import: numerics, model, arguments, curves, problem, inference, posterior,
hyperparameters.
"""
