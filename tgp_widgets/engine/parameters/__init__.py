"""The posterior of a curve's parameters, jointly with the discrepancy. mixing.py is the whole.

Within engine, it may import: numerics, model, arguments, curves, problem, inference, posterior,
hyperparameters.
"""
