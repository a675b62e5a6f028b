"""Frames ahead of a drag: the results along a slider, worked out while nothing else is.

Within widgets, it may import: session, background, messages.
"""
