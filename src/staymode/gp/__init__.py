"""The sparse Gaussian process core: kernels, posteriors, expectations, derivatives and draws."""
