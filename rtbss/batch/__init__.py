"""Whole recordings, from file to file: `rtbss separate` and `rtbss transcribe`. Start reading at job.py."""
