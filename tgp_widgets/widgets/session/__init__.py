"""The explorer with no widget in it: settings, held-out set, history and saving.

Within widgets, it may import: nothing.
"""
