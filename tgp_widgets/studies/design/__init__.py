"""Targeted Adaptive Design: what was asked for, the runs so far, and the file that holds both."""
