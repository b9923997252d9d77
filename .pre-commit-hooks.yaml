- id: analyze
  name: analyze
  description: Checks the ML training launches that a commit touches.
  entry: launch-analyzer --changed --quiet
  language: python
  # By name, since pre-commit knows a batch script for shell only if it is executable. Beside the scripts stand the
  # files that a launch may read: configs, entry scripts, pins, and sourced files, which may have no extension.
  files: (?i)\.(sh|bash|slurm|sbatch|pbs|ya?ml|json|toml|py|env|inc|conf|cfg|rc|lock)$|requirements[^/]*\.txt$|(^|/)\.?[^./]+$
  # Otherwise the warnings of a hook that passes are hidden, and a launch is checked once for each batch of files.
  verbose: true
  require_serial: true
