"""The bqplot painter, and the ipywidgets controls that go with it.

Within widgets, it may import: session, background, messages, ahead, control.
"""
