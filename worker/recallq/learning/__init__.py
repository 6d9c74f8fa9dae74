"""What is learned from the stream and shared by all learners: weights and difficulties."""
