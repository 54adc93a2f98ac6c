"""The use cases, written once. The HTTP API, the CLI and AMQP are thin doors to them."""
