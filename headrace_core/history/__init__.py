"""Reads the whole metadata log, from a quorum or a stopped controller's directory, for people and jobs. It blocks."""
