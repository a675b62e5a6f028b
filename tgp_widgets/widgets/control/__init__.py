"""Joins a session to the background work and the messages. It is still no widget.

Within widgets, it may import: session, background, messages, ahead.
"""
