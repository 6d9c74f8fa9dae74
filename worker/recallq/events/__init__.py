"""What an event is, and how each wire format is read and written."""
