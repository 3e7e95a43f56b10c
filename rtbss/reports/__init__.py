"""Outputs that describe the audio, instead of carrying it."""
