"""The saved file, and the upgrade of earlier formats. Each part of a model knows its own state."""
