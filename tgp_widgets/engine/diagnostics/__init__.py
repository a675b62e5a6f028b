"""What there is to tell of a fit: findings about its data, where it is off, and its summary.

Within engine, it may import: numerics, model, arguments, curves, problem, posterior, checks,
hyperparameters, planning, solution.
"""
