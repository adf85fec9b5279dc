"""The generators of cases: one module for each family of ops."""
