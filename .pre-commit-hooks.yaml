- id: analyze
  name: analyze
  description: Checks the ML training launches that a commit touches.
  # A commit that only deletes files gives the hook no paths, and no paths at all would mean the whole folder.
  entry: launch-analyzer --changed --quiet /dev/null
  language: python
  # A launch may stand in a script, a README, a notebook, a job file or a Makefile, and may read any other text file.
  types: [text]
  # pre-commit never passes a deleted file, so the analyzer asks git for those.
  always_run: true
  # Otherwise the warnings of a hook that passes are hidden, and a launch is checked once for each batch of files.
  verbose: true
  require_serial: true
