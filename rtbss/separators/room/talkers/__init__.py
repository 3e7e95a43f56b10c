"""Who is there, who speaks now, and who holds which output."""
