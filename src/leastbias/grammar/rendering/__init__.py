"""Tableaux under a grammar, as text, markup or a spreadsheet."""
