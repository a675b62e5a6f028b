"""Results as plain descriptions, which every painter can draw.

It may import: data, calibration, engine, studies.
"""
