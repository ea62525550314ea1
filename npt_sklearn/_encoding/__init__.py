"""Any table to arrays of numbers, level codes, hashes and terms, and back. No torch."""
