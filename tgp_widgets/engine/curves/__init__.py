"""The user's model: calling it, fitting its parameters, and its Jacobian.

Within engine, it may import: numerics, model, arguments.
"""
