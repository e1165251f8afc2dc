# The hooks use the tools of the active environment, so that specs are checked by this checkout's specrun.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
      - id: specrun-validate
        name: specrun validate
        entry: specrun validate --changed
        language: system
        files: \.(ya?ml|j2|py)$
        exclude: ^(specrun|tests)/
        require_serial: true
