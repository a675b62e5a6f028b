"""Checks of a predictive distribution against held-out points. Arrays in; no GP is known."""
