"""The console: server-rendered pages for the people who approve, resolve and watch."""
