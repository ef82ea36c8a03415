version: "2"

run:
  timeout: 10m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - funlen
    - gocritic
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    funlen:
      lines: 70
      statements: -1
    depguard:
      rules:
        leaves:
          files: ["**/client/*.go", "**/metrics/*.go", "**/mirror/*.go", "**/storage/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/internal/erc20
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: these packages import nothing of ours but the encoding of tokens
        core:
          list-mode: strict
          files: ["**/sender/*.go", "!$test"]
          allow:
            - bytes
            - cmp
            - crypto/sha256
            - fmt
            - maps
            - math$
            - math/big
            - slices
            - strings
            - time
            - unicode/utf8
            - github.com/ethereum/go-ethereum/common$
            - github.com/google/btree
            - github.com/dispatcher/dispatcher/internal/amount
            - github.com/dispatcher/dispatcher/internal/erc20
            - github.com/dispatcher/dispatcher/internal/retry
            - github.com/dispatcher/dispatcher/internal/spending
            - github.com/dispatcher/dispatcher/storage$

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/dispatcher/dispatcher]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
