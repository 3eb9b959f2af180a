name: pinproof
description: Says whether what a pull request changes of your llama.cpp pin or deployment is safe

inputs:
  base:
    description: The commit to compare with
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  working-directory:
    description: The folder of your project
    default: .
  device:
    description: cpu, cuda, vulkan or lavapipe. Give it if each device's pin has a job of its own
    default: ""
  arguments:
    description: More options of `pinproof diff`, as on a shell's command line
    default: ""
  artifact-name:
    description: What the uploaded reports and the comment are called; each job of a matrix needs its own
    default: pinproof-diff
  token:
    description: For the comment, which needs `pull-requests` to be `write`. With none, there is no comment
    default: ${{ github.token }}

outputs:
  report:
    description: The folder of diff.json, diff.md, diff.html and the failures' reproductions
    value: ${{ runner.temp }}/pinproof-report

runs:
  using: composite
  steps:
    # uv installs in seconds, and brings a Python that needs no library path on a self-hosted runner.
    - uses: astral-sh/setup-uv@v7
      with:
        enable-cache: false
        ignore-empty-workdir: true
    - name: Install pinproof
      shell: bash
      run: |
        uv venv --quiet --no-config --seed --python 3.12 "$RUNNER_TEMP/pinproof"
        uv pip install --quiet --no-config --python "$RUNNER_TEMP/pinproof" "$GITHUB_ACTION_PATH"
    - name: Find what has changed
      id: plan
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ inputs.base }}
        DEVICE: ${{ inputs.device }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/.github/action/diff.sh" plan'
    - uses: actions/cache/restore@v5
      id: cache
      if: steps.plan.outputs.builds && runner.environment == 'github-hosted'
      with:
        path: ~/.cache/pinproof
        key: pinproof-${{ runner.os }}-${{ runner.arch }}-${{ inputs.device || 'cpu' }}-${{ steps.plan.outputs.builds }}
        restore-keys: pinproof-${{ runner.os }}-${{ runner.arch }}-${{ inputs.device || 'cpu' }}-
    - name: Compare it with the base
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ steps.plan.outputs.base }}
        DEVICE: ${{ inputs.device }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/.github/action/diff.sh" run'
    # A fork's token cannot write, so its report is in the job summary alone.
    - name: Post the verdict
      if: >
        !cancelled() && inputs.token && github.event.pull_request.head.repo.full_name == github.repository
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        NAME: ${{ inputs.artifact-name }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: '"$RUNNER_TEMP/pinproof/bin/python" "$GITHUB_ACTION_PATH/.github/action/comment.py" "$RUNNER_TEMP/pinproof-report/diff.md"'
    # Only what the default branch saves can be read by every pull request.
    - uses: actions/cache/save@v5
      if: >
        !cancelled() && steps.cache.outputs.cache-primary-key && steps.cache.outputs.cache-hit != 'true' &&
        github.ref_name == github.event.repository.default_branch
      with:
        path: ~/.cache/pinproof
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - uses: actions/upload-artifact@v6
      if: ${{ !cancelled() && steps.plan.outputs.builds }}
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ runner.temp }}/pinproof-report
