"""The two promises: a release's programs keep working, and its files keep loading.

What is recorded here is never edited, unless it is shown to be a wrong result.
"""
