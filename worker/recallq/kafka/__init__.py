"""All that talks to Kafka: consuming, producing, offsets, topics and dead letters."""
