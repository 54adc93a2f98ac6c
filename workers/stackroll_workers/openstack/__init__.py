"""OpenStack's resource types."""
