"""A pretrained encoder's embedding under a Gaussian classifier, with the encoder's own language head beside it."""
