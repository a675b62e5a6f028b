"""The explorer and the view of a cohort.

It may import: data, calibration, engine, studies, panels, export.
"""
