"""What people and programs read: results at the terminal, tables, and the log."""
