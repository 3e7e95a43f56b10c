# yaml-language-server: $schema=rtbss.schema.json
# Offers whoever has just begun to speak as a microphone to other programs, under PulseAudio or PipeWire (pipewire-pulse).
# Make the microphone once for each login, start the daemon, and choose "rtbss" in the other program:
#
#   pactl load-module module-null-sink sink_name=rtbss_feed channels=1 rate=48000
#   pactl load-module module-remap-source master=rtbss_feed.monitor source_name=rtbss source_properties=device.description=rtbss
#   rtbss daemon configs/virtual-microphone.yaml | pacat --device=rtbss_feed --raw --format=float32le --channels=1 --rate=48000 --latency-msec=30

input:
  device: USB Audio       # the real array, by name: "default" could turn out to be rtbss itself
  # reference: {device: default.monitor}   # also takes out what the loudspeakers play

separator:
  sources: 1

outputs:
  - pipe: stdout
    samplerate: 48000
    format: f32

control:
  port: 8765

state:
  file: ~/.local/state/rtbss/virtual-microphone.npz
