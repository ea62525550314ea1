"""The public tables behind the docs' figures: `sources` finds their files, and the recipes read them."""
