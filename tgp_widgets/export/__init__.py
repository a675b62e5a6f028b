"""Results that leave the notebook: figures, a page, a table and code."""
