"""Training an ensemble of networks through skorch. Start with `fit`."""
