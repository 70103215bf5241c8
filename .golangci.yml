version: "2"
run:
  tests: true
  build-tags: [failpoints]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, forbidigo, misspell, nolintlint, unconvert]
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^testing\.(T|B|F|TB)\.Skip(f|Now)?$
          msg: a bare skip also passes in CI; use proctest.Missing or a proctest.Require function
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
