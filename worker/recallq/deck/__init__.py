"""What a deck is, and how events change it. No I/O and no clock: start at `update`."""
