"""Running software components on servers."""
