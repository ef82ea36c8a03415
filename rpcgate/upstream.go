package rpcgate

import "github.com/dispatcher/dispatcher/internal/service"

// Upstream is what the daemon requires of a connection to a chain. The gate itself takes only its own Node.
type Upstream interface{ service.Node }
