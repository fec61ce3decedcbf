"""The rules that apply to model calls only."""
