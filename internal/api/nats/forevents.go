package nats

// Operation renders an entry as callers see it.
var Operation = operation
