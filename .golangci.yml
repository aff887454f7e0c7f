version: "2"

run:
  build-tags: [e2e]

linters:
  default: none
  enable:
    - copyloopvar
    - durationcheck
    - errcheck
    - errorlint
    - govet
    - ineffassign
    - misspell
    - nolintlint
    - staticcheck
    - unconvert
    - unused
  settings:
    errorlint:
      # A cause may be formatted with %v on purpose, to keep it out of errors.Is.
      errorf: false
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    # Errors from Close and from printing, where nothing can be done about them.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
