"""The small process that holds one device's stream. It loads neither Numba nor NumPy.

A driver can hang or abort when a device or a server fails, and PortAudio sees a new device only after
closing every stream. In a process of its own, it can be killed, and disturbs no other device.
"""

SERVER = "sound server"
"""Stands beside PortAudio's names for its host APIs, for PulseAudio and PipeWire alike."""
