"""The public tables behind the docs' figures: `sources` finds their files, and `recipes` reads them."""
