name: analyze
description: Says what a pull request does to each ML training launch, and whether it still starts.
branding:
  icon: activity
  color: blue

inputs:
  paths:
    description: Folders or files to check, one on each line.
    default: "."
  fail-on:
    description: The least severe new finding that fails the step (error, warning or never).
    default: error
  comment:
    description: Whether to keep a comment on the pull request (true or false).
    default: "true"
  config:
    description: A settings file, in place of the analyze.toml found upward from each script.
    default: ""
  token:
    description: The token for the comment.
    default: ${{ github.token }}
  python:
    description: The Python, 3.10 or later, to install the analyzer with.
    default: python3

outputs:
  errors:
    description: The number of new errors.
    value: ${{ steps.analyze.outputs.errors }}
  warnings:
    description: The number of new warnings.
    value: ${{ steps.analyze.outputs.warnings }}
  notes:
    description: The number of new notes.
    value: ${{ steps.analyze.outputs.notes }}
  changed-runs:
    description: The number of runs that are added or removed, or whose settings or plan changed.
    value: ${{ steps.analyze.outputs.changed-runs }}
  comment:
    description: What became of the comment (created, updated, unchanged, none or failed).
    value: ${{ steps.analyze.outputs.comment }}
  comment-url:
    description: The comment's address, if there is one.
    value: ${{ steps.analyze.outputs.comment-url }}

runs:
  using: composite
  steps:
    # Away from the checkout and with -I, so that Python imports none of the pull request's files.
    - id: install
      name: Install the analyzer
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        cd "$RUNNER_TEMP"
        venv="$RUNNER_TEMP/launch-analyzer-$(printf %s "$GITHUB_ACTION_PATH" | cksum | cut -d ' ' -f 1)"
        if [[ ! -x "$venv/bin/analyze-action" ]]; then
          if ! "$PYTHON" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
            echo "::error title=analyze::Python 3.10 or later is needed. Run actions/setup-python first, or set the input python."
            exit 2
          fi
          "$PYTHON" -I -m venv "$venv"
          "$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check "${GITHUB_ACTION_PATH}[action]"
        fi
        echo "venv=$venv" >> "$GITHUB_OUTPUT"
    - id: analyze
      name: Analyze the launches
      shell: bash
      env:
        VENV: ${{ steps.install.outputs.venv }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: |
        "$VENV/bin/python" -I "$VENV/bin/analyze-action"
