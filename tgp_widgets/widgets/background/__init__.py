"""From a session's requests to outcomes, on threads of their own.

Within widgets, it may import: session.
"""
