# yaml-language-server: $schema=rtbss.schema.json
# The ears of a voice assistant: whoever has just begun to speak, without the device's own sound,
# as 16 kHz, 16-bit mono. See docs/assistant.md.
#
#   rtbss daemon configs/speech-recogniser.yaml | your-recogniser

input:
  device: ReSpeaker 4 Mic Array     # its raw microphones, and its loopback as the reference
  # The loopback carries only what is played through the array's own jack. For any other loudspeaker:
  # reference: {device: default.monitor}

separator:
  sources: 1                        # the newest voice, in preference to a television

outputs:
  - pipe: stdout                    # a slow reader loses audio; it never holds up the rest
    samplerate: 16000
    format: s16

control:                            # for /api/events, and for `rtbss ctl mute`
  port: 8765

state:
  file: ~/.local/state/rtbss/speech-recogniser.npz
