"""What travels to the browser, and the forms in which a result can be taken away.

Within widgets, it may import: session, background.
"""
