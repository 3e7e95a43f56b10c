# yaml-language-server: $schema=rtbss.schema.json
# Records a meeting room for good: for each hour, a FLAC file for each output, and who spoke when.
# Made for the systemd unit beside this file, whose home folder is /var/lib/rtbss.

input:
  device: micArray RAW SPK          # a miniDSP UMA-8
  samplerate: 16000
  channels: [0, 1, 2, 3, 4, 5, 6]   # channel 7 is silent

separator:
  sources: 4                        # more people than this take turns on the outputs
  options:
    latency_ms: 64                  # nobody listens live, so the filters may look further ahead

outputs:
  - file: ~/recordings/meeting.flac # each file gets the time of its start, in UTC, in its name
    split: true
    rotate: {seconds: 3600}
    keep: {days: 30, megabytes: 50000}   # without this line nothing is ever deleted
  - activity: ~/recordings/meeting.rttm
    rotate: {seconds: 3600}
    keep: {days: 30}
  # - capture: ~/recordings/microphones.flac   # for a better result afterwards, with `rtbss separate`
  #   rotate: {seconds: 3600}
  #   keep: {days: 2}

control:
  port: 8765

state:                              # people keep their numbers, names and mutes across a restart
  file: ~/.local/state/rtbss/meeting-recorder.npz

log:
  format: auto                      # journald under systemd; or json
