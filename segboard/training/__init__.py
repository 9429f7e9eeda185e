"""For a training loop: model inputs, and scores from batches."""
