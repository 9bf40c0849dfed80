"""One file for each way to score languages, and the training data that they share."""
