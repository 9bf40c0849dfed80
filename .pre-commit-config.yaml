# The quick checks of .ci/run, with the tools in .venv, so that their versions are stated only in pyproject.toml.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^src/.*\.pyi?$
        pass_filenames: false
      - id: lint-imports
        name: import rules
        entry: .venv/bin/lint-imports
        language: system
        files: ^src/.*\.pyi?$
        pass_filenames: false
      - id: api-reference
        name: API reference
        entry: .venv/bin/python scripts/build_api_reference.py
        language: system
        files: ^src/.*\.pyi?$
        pass_filenames: false
