package nats

import (
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/storage"
)

func operation(key storage.Key, entry *storage.Entry) client.Operation {
	return service.RenderOperation(key, entry)
}
