"""The parts that only old models have. They answer as they always did, and are never trained."""
