"""The health check and the Prometheus metrics, for the API's server and for a worker's port."""
