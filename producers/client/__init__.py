"""The parts from which `AsyncClient` is put together."""
