# yaml-language-server: $schema=rtbss.schema.json
# Two microphones on a stereo audio interface: one talker in each ear of the headphones.

input:
  device: USB Audio       # any part of the name that `rtbss devices` shows
  samplerate: 48000
  channels: [0, 1]
  reference: none         # headphones have no echo; remove this line for loudspeakers

separator:
  method: room
  sources: 2

outputs:
  - device: USB Audio
    talkers: [0, 1]       # these talkers...
    channels: [0, 1]      # ...go to these channels: left and right
    # buffer_ms: 40       # the least that is held ready; it grows after a dropout

state:
  file: ~/.local/state/rtbss/stereo-interface.npz   # a restart goes on with what was learned
