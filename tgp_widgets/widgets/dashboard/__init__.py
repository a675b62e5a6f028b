"""The explorer in parts: bqplot figures and ipywidgets controls, for a layout of your own."""
