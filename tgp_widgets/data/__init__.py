"""From what users pass to checked float64 observations."""
