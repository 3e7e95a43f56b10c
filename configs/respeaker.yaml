# yaml-language-server: $schema=rtbss.schema.json
# A ReSpeaker USB 4-mic array (v2) with its 6-channel firmware.
# Nothing is recorded: the talkers are on the page and in the HTTP streams.

input:
  device: ReSpeaker 4 Mic Array
  samplerate: 16000
  channels: [1, 2, 3, 4]  # the raw microphones; 0 is the processed channel, 5 the playback
  reference: [5]          # cancels the echo of what is played through the array

separator:
  sources: 2              # this many people can be heard apart at once

array:                    # only for the talkers' directions: separation needs no geometry
  preset: respeaker-usb   # or positions_mm: [[-32, 0], [0, -32], [32, 0], [0, 32]]

control:                  # on this machine only, and with a token; try `rtbss ctl status`
  port: 8765

state:
  file: ~/.local/state/rtbss/respeaker.npz
