"""The counters at the start of a ring's memory, by their places. Each side writes to its own cache line.

Numba's cache of the callbacks watches only ring.py: touch that after a change here.
"""

WRITTEN, OVERFLOWS = 0, 1
READ, GAPS, MISSED, STARVED, PERIOD = 8, 9, 10, 11, 12
DUE, UNDERFLOWS = 13, 14
"""A sound server is given frames early. These say how many it needed by now, and how often it ran dry."""
LATENCY = 15
"""The frames from being due to being heard."""
CAPACITY, WIDTH, DEVICE_WIDTH, COLUMNS = 16, 17, 18, 24
HEADER = COLUMNS + 256

INPUT_OVERFLOW, OUTPUT_UNDERFLOW = 2, 4
"""PortAudio's flags, as a callback gets them."""
