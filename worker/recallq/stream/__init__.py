"""Joins decoded events to Redis."""
