"""Simulated lines, rooms and microphones, for training and for tests."""
