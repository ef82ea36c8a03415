package config

import "slices"

// Unsafe is the [unsafe] table. Each setting accepts a risk that otherwise stops a start with configured senders.
type Unsafe struct {
	VolatileStore     bool `toml:"volatile_store"`
	SharedNATSAccount bool `toml:"shared_nats_account"`
}

// Risk is a way in which a set-up can lose money. Its value is the key in [unsafe] that accepts it.
type Risk string

// The risks.
const (
	VolatileStore     Risk = "volatile_store"
	SharedNATSAccount Risk = "shared_nats_account"
)

// Tolerates reports whether the service may run at that risk. With no configured sender, it has no id to forget and no key to misuse.
func (c Config) Tolerates(risk Risk) bool {
	if !slices.ContainsFunc(c.Chains, func(chain Chain) bool { return len(chain.Senders) > 0 }) {
		return true
	}
	return (risk == VolatileStore && c.Unsafe.VolatileStore) || (risk == SharedNATSAccount && c.Unsafe.SharedNATSAccount)
}

// IsStricterThan reports whether c refuses a risk that the other tolerates.
func (c Config) IsStricterThan(other Config) bool {
	return slices.ContainsFunc([]Risk{VolatileStore, SharedNATSAccount}, func(risk Risk) bool { return other.Tolerates(risk) && !c.Tolerates(risk) })
}
