"""What the audio goes through: the filters, and then the band gains."""
