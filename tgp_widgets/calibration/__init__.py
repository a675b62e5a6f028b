"""Arrays in, verdict out: whitening, χ², the Beta fit and scores. It knows no GP.

It may import: data.
"""
