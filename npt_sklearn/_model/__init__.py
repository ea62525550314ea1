"""A fitted model, and how it answers. Start with `FittedModel.predict`."""
