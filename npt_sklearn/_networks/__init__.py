"""The two architectures, behind one interface. Only torch."""
