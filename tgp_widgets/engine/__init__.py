"""The discrepancy model: transforms, kernels, likelihoods, inference and `Fit`."""
