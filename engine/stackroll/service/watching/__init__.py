"""What the dashboard shows. Any reader may see it all, so nothing here discloses a secret."""
