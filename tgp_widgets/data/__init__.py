"""The user's columns, dates and units, to checked float64 observations; and splits of them.

It may import: nothing.
"""
