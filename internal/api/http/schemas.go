package http

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
)

const schemaPrefix = "#/components/schemas/"

// schemas describes the wire types by reflection. One type can need two schemas, since requests and replies have opposite
// rules: a request is refused for an unknown field and may spell an amount in three ways, and a reply may gain fields.
type schemas struct{ requests, replies huma.Registry }

func newSchemas() schemas {
	s := schemas{
		requests: huma.NewMapRegistry(schemaPrefix, func(t reflect.Type, hint string) string { return huma.DefaultSchemaNamer(t, hint) + "Input" }),
		replies:  huma.NewMapRegistry(schemaPrefix, huma.DefaultSchemaNamer),
	}
	for _, registry := range []huma.Registry{s.requests, s.replies} {
		alias[client.Address, addressSchema](registry)
		alias[common.Hash, hashSchema](registry)
		alias[hexutil.Bytes, bytesSchema](registry)
	}
	alias[client.Wei, anyAmountSchema](s.requests)
	alias[client.Duration, durationSchema](s.requests)
	alias[client.Wait, waitSchema](s.requests)
	alias[client.Wei, amountSchema](s.replies)
	alias[service.Submitted, client.Operation](s.replies)
	alias[service.EventPage, client.EventPage](s.replies)
	return s
}

func alias[Type, DescribedAs any](registry huma.Registry) {
	registry.RegisterTypeAlias(reflect.TypeFor[Type](), reflect.TypeFor[DescribedAs]())
}

// These describe the types that write themselves, where reflection sees only how they are stored.
type (
	addressSchema   struct{}
	hashSchema      struct{}
	bytesSchema     struct{}
	amountSchema    struct{}
	anyAmountSchema struct{}
	durationSchema  struct{}
	waitSchema      struct{}
)

func text(pattern, description string) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Pattern: pattern, Description: description}
}

func (addressSchema) Schema(huma.Registry) *huma.Schema {
	return text("^0x[0-9a-fA-F]{40}$", "An address. In mixed case it must match its checksum.")
}

func (hashSchema) Schema(huma.Registry) *huma.Schema { return text("^0[xX][0-9a-fA-F]{64}$", "") }

func (bytesSchema) Schema(huma.Registry) *huma.Schema { return text("^(0[xX]([0-9a-fA-F]{2})*)?$", "") }

func (amountSchema) Schema(huma.Registry) *huma.Schema {
	return text("^[0-9]+$", "A whole number of the smallest unit, such as wei")
}

func (anyAmountSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{
		Description: "A whole number of up to 256 bits. An amount is in the smallest unit, such as wei.",
		AnyOf:       []*huma.Schema{text("^([0-9]+|0x[0-9a-fA-F]+)$", ""), {Type: huma.TypeInteger, Minimum: new(0.0)}},
	}
}

func (durationSchema) Schema(huma.Registry) *huma.Schema {
	return text(`^[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$`, "A time such as 30s, from 0s to 10m")
}

func (waitSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Enum: []any{string(client.WaitSent), string(client.WaitIncluded), string(client.WaitFinal), ""}}
}

func (s schemas) reply(t reflect.Type) *huma.Schema { return s.replies.Schema(t, true, "") }

// fieldsOf returns the schemas of a request's fields, which a route shares out among its path, query and body.
func (s schemas) fieldsOf(t reflect.Type) map[string]*huma.Schema {
	fields := huma.SchemaFromType(s.requests, t).Properties
	for _, field := range fields {
		field.Nullable = false // a URL has no null
	}
	return fields
}

// requestObject lets each optional field be null, which leaves it unset.
func requestObject(fields map[string]*huma.Schema, required []string) *huma.Schema {
	for name, field := range fields {
		if !slices.Contains(required, name) {
			fields[name] = orNull(field)
		}
	}
	return &huma.Schema{Type: huma.TypeObject, Properties: fields, Required: required, AdditionalProperties: false}
}

func orNull(schema *huma.Schema) *huma.Schema {
	null := &huma.Schema{Type: "null"}
	switch {
	case schema.Ref != "" || schema.Enum != nil:
		return &huma.Schema{AnyOf: []*huma.Schema{schema, null}}
	case schema.AnyOf != nil:
		schema.AnyOf = append(schema.AnyOf, null)
	case schema.Type != "":
		schema.Nullable = true
	}
	return schema
}

// components returns every named schema. It comes last, and once.
func (s schemas) components() huma.Registry {
	for name, schema := range s.replies.Map() {
		fitToReplies(schema, s.replies.TypeFromRef(schemaPrefix+name))
	}
	for _, schema := range s.requests.Map() {
		*schema = *requestObject(schema.Properties, schema.Required)
	}
	maps.Copy(s.replies.Map(), s.requests.Map())
	return s.replies
}

// fitToReplies lets the object gain fields, and says which of them can be null or missing.
func fitToReplies(schema *huma.Schema, t reflect.Type) {
	schema.AdditionalProperties = nil
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if property := schema.Properties[name]; property != nil {
			property.Nullable = false
			if field.Type.Kind() == reflect.Pointer && options == "" && t != reflect.TypeFor[client.ErrorReply]() {
				schema.Properties[name] = orNull(property)
			}
		}
	}
	if kept, canExpire := keptAfterExpiry()[t]; canExpire {
		schema.Description = "After the retention period an operation has `expired`, and lacks the fields that are not required."
		schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool { return kept[name] == nil })
	}
}

// keptAfterExpiry asks a short record which fields it still has.
func keptAfterExpiry() map[reflect.Type]map[string]json.RawMessage {
	var operation, receipt map[string]json.RawMessage
	short, _ := json.Marshal(client.Operation{Expired: true, Receipt: &client.Receipt{}}) // nothing here can fail
	_ = json.Unmarshal(short, &operation)
	_ = json.Unmarshal(operation["receipt"], &receipt)
	return map[reflect.Type]map[string]json.RawMessage{reflect.TypeFor[client.Operation](): operation, reflect.TypeFor[client.Receipt](): receipt}
}
