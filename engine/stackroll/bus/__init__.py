"""The bus: messages between coordinators, workers, producers and hooks, in process or on RabbitMQ."""
