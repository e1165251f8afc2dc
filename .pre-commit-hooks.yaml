- id: specrun-validate
  name: specrun validate
  description: Check changed specs, and the specs that use a changed template or Python file. Installs no torch.
  entry: specrun validate --changed
  language: python
  files: \.(ya?ml|j2|py)$
  always_run: true  # a commit that only deletes files has none to match
  require_serial: true
