"""The MCP server, which offers capabilities to a model as tools."""
