"""Tensors, quadrature, least squares and progress. It knows no statistics.

Within engine, it may import: nothing.
"""
