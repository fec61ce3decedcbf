"""Reads states and events, and turns them into the records that users see."""
