"""Consumer and load(), with the dataset and sampler that they show to training code."""
