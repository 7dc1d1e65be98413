"""File formats of tableaux, counts and priors. They exchange `TableauData` with the package."""
