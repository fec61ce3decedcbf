"""Budgets and circuits."""
