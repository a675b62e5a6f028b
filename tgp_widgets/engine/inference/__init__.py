"""From a problem and one set of hyperparameters to the evidence and a Gaussian posterior.

Within engine, it may import: numerics, model, arguments, curves, problem.
"""
