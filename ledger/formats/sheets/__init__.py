"""Spreadsheets that people saved as CSV: their rows, and the values in their cells."""
