"""The saved file: how it is written and read, its version, and the upgrades from earlier ones."""
