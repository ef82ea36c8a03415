version: "2"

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
          files: ["**/sender/*.go", "**/sender/internal/**/*.go", "**/internal/book/*.go", "**/internal/group/*.go", "!$test"]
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
            - github.com/dispatcher/dispatcher/internal/book
            - github.com/dispatcher/dispatcher/internal/erc20
            - github.com/dispatcher/dispatcher/internal/retry
            - github.com/dispatcher/dispatcher/internal/spending
            - github.com/dispatcher/dispatcher/sender/internal
            - github.com/dispatcher/dispatcher/storage$
        book:
          files: ["**/internal/book/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/internal/amount
            - github.com/dispatcher/dispatcher/internal/erc20
            - github.com/dispatcher/dispatcher/internal/retry
            - github.com/dispatcher/dispatcher/internal/spending
            - github.com/dispatcher/dispatcher/storage$
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: a book knows nothing of slots, so that a group can have one
        backends:
          files: ["**/storage/*/*.go", "**/storage/internal/**/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/internal/retry
            - github.com/dispatcher/dispatcher/storage
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: a backend knows only the records
        host:
          files: ["**/actors/internal/host/*.go", "**/actors/internal/cluster/*.go", "**/actors/internal/wire/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/actors/internal/cluster
            - github.com/dispatcher/dispatcher/actors/internal/wire
            - github.com/dispatcher/dispatcher/internal/redact
            - github.com/dispatcher/dispatcher/internal/retry
            - github.com/dispatcher/dispatcher/storage$
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: the host runs any machine, and knows nothing of senders
        actors:
          files: ["**/actors/*.go", "**/actors/internal/view/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/actors/internal
            - github.com/dispatcher/dispatcher/internal/anonymous
            - github.com/dispatcher/dispatcher/internal/book
            - github.com/dispatcher/dispatcher/internal/chain/token
            - github.com/dispatcher/dispatcher/internal/group
            - github.com/dispatcher/dispatcher/internal/message
            - github.com/dispatcher/dispatcher/internal/workers
            - github.com/dispatcher/dispatcher/sender$
            - github.com/dispatcher/dispatcher/storage$
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: actors reach chains, signers and events through their ports
        service:
          files: ["**/internal/service/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/actors$
            - github.com/dispatcher/dispatcher/client
            - github.com/dispatcher/dispatcher/internal/access
            - github.com/dispatcher/dispatcher/internal/anonymous
            - github.com/dispatcher/dispatcher/internal/book
            - github.com/dispatcher/dispatcher/internal/calldata
            - github.com/dispatcher/dispatcher/internal/chain/token
            - github.com/dispatcher/dispatcher/internal/erc20
            - github.com/dispatcher/dispatcher/internal/events
            - github.com/dispatcher/dispatcher/internal/message
            - github.com/dispatcher/dispatcher/internal/policy
            - github.com/dispatcher/dispatcher/sender$
            - github.com/dispatcher/dispatcher/storage$
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: the service knows no entrance, chain or backend
        entrances:
          files: ["**/rpcgate/*.go", "**/internal/api/**/*.go", "!**/internal/api/webhook/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/client
            - github.com/dispatcher/dispatcher/internal/amount
            - github.com/dispatcher/dispatcher/internal/anonymous
            - github.com/dispatcher/dispatcher/internal/config
            - github.com/dispatcher/dispatcher/internal/cors
            - github.com/dispatcher/dispatcher/internal/redact
            - github.com/dispatcher/dispatcher/internal/retry
            - github.com/dispatcher/dispatcher/internal/service
            - github.com/dispatcher/dispatcher/internal/strictjson
            - github.com/dispatcher/dispatcher/internal/throttle
            - github.com/dispatcher/dispatcher/internal/workers
            - github.com/dispatcher/dispatcher/storage$
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: an entrance decodes, calls the service, and encodes
        webhooks:
          files: ["**/internal/api/webhook/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/client
            - github.com/dispatcher/dispatcher/internal/access
            - github.com/dispatcher/dispatcher/internal/events
            - github.com/dispatcher/dispatcher/internal/retry
            - github.com/dispatcher/dispatcher/internal/service
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: webhooks read the event log, and reach no sender
        chains:
          files: ["**/internal/chain/*.go", "**/internal/chain/**/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/actors$
            - github.com/dispatcher/dispatcher/internal/amount
            - github.com/dispatcher/dispatcher/internal/anonymous
            - github.com/dispatcher/dispatcher/internal/book
            - github.com/dispatcher/dispatcher/internal/chain
            - github.com/dispatcher/dispatcher/internal/erc20
            - github.com/dispatcher/dispatcher/internal/redact
            - github.com/dispatcher/dispatcher/internal/retry
            - github.com/dispatcher/dispatcher/internal/spending
            - github.com/dispatcher/dispatcher/mirror
            - github.com/dispatcher/dispatcher/sender$
            - github.com/dispatcher/dispatcher/storage$
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: a chain implements ports, and knows nothing of who asks
        events:
          files: ["**/internal/events/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/client
            - github.com/dispatcher/dispatcher/internal/access
            - github.com/dispatcher/dispatcher/internal/gather
            - github.com/dispatcher/dispatcher/internal/natsd
            - github.com/dispatcher/dispatcher/internal/retry
            - github.com/dispatcher/dispatcher/storage$
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: the event log is given what it needs of the service
        cli:
          files: ["**/internal/cli/*.go", "**/internal/cli/**/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/internal/access
            - github.com/dispatcher/dispatcher/internal/control
            - github.com/dispatcher/dispatcher/client
            - github.com/dispatcher/dispatcher/internal/amount
            - github.com/dispatcher/dispatcher/internal/book
            - github.com/dispatcher/dispatcher/internal/calldata
            - github.com/dispatcher/dispatcher/internal/chain/profile
            - github.com/dispatcher/dispatcher/internal/cli
            - github.com/dispatcher/dispatcher/internal/config
            - github.com/dispatcher/dispatcher/internal/erc20
            - github.com/dispatcher/dispatcher/internal/signer
            - github.com/dispatcher/dispatcher/internal/wholefile
            - github.com/dispatcher/dispatcher/storage$
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: a command is a caller like any other
        config:
          files: ["**/internal/config/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/client
            - github.com/dispatcher/dispatcher/internal/access
            - github.com/dispatcher/dispatcher/internal/amount
            - github.com/dispatcher/dispatcher/internal/certs
            - github.com/dispatcher/dispatcher/internal/calldata
            - github.com/dispatcher/dispatcher/internal/chain$
            - github.com/dispatcher/dispatcher/internal/chain/hedera$
            - github.com/dispatcher/dispatcher/internal/chain/profile
            - github.com/dispatcher/dispatcher/internal/devnet$
            - github.com/dispatcher/dispatcher/internal/message
            - github.com/dispatcher/dispatcher/internal/natsd
            - github.com/dispatcher/dispatcher/internal/policy
            - github.com/dispatcher/dispatcher/internal/sealed
            - github.com/dispatcher/dispatcher/internal/signer
            - github.com/dispatcher/dispatcher/mirror
            - github.com/dispatcher/dispatcher/storage$
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: the daemon builds the parts from the values
        # Every other package of internal, and so any new one until it has a rule above.
        support:
          files:
            - "**/internal/**/*.go"
            - "!$test"
            - "!**/{actors,sender,storage,tests}/internal/**"
            - "!**/internal/{api,book,chain,cli,config,daemon,events,group,service}/**"
          list-mode: lax
          allow:
            - github.com/dispatcher/dispatcher/client
            - github.com/dispatcher/dispatcher/internal/access
            - github.com/dispatcher/dispatcher/internal/book
            - github.com/dispatcher/dispatcher/internal/certs
            - github.com/dispatcher/dispatcher/internal/devnet
            - github.com/dispatcher/dispatcher/internal/erc20
            - github.com/dispatcher/dispatcher/internal/message
            - github.com/dispatcher/dispatcher/internal/policy
            - github.com/dispatcher/dispatcher/internal/redact
            - github.com/dispatcher/dispatcher/internal/signer/kms
            - github.com/dispatcher/dispatcher/storage$
          deny:
            - pkg: github.com/dispatcher/dispatcher
              desc: a supporting package knows nothing of the layers that use it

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
