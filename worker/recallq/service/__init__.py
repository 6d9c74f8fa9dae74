"""The worker as a service: its Faust app, start-up checks, health and metrics."""
