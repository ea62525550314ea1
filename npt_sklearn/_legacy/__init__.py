"""What the models of earlier versions need. Add to it at each release, and change nothing in it."""
