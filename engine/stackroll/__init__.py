"""stackroll: an event-driven stack engine."""
