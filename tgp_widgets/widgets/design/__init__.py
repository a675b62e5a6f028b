"""The view of a targeted design, and what runs it against a simulator.

Within widgets, it may import: background, messages.
"""
