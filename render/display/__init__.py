"""From linear light to a displayed picture."""
