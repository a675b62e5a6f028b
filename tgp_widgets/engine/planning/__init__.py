"""Where to measure next: to learn the most, or to reach a target.

Within engine, it may import: numerics, model, arguments, curves, problem, inference, posterior.
"""
