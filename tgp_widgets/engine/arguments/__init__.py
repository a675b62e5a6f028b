"""What the user asked for, and the rows that they give later: read and checked.

Within engine, it may import: numerics, model.
"""
