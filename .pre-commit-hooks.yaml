# The language is `system`, so plumb must be installed. With `python`, pre-commit would build the trainer's wheel.
- id: plumb-check-message
  name: plumb check-message
  description: Checks a commit's message by the repository's plumb.toml
  entry: plumb check-message
  language: system
  stages: [commit-msg]
  minimum_pre_commit_version: 3.2.0

- id: plumb-gate
  name: plumb gate
  description: Runs the repository's gate before a push
  entry: plumb gate
  language: system
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  minimum_pre_commit_version: 3.2.0
