package http

import (
	"cmp"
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
	"github.com/dispatcher/dispatcher/storage"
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
		Description: "A whole number of up to 256 bits, with no point or exponent. An amount is in the smallest unit, such as wei.",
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
	for name, field := range fields {
		field.Nullable = false // a URL has no null
		narrow(name, field)
	}
	return fields
}

// narrow adds what the verbs ask of a field beyond its type. A name means the same in every request.
func narrow(name string, field *huma.Schema) {
	switch name {
	case "retry_of":
		narrowToID(field)
	case "replaces":
		narrowToID(field)
		field.Description = "An id that is not yet included, whose nonce this takes. At most one of the two runs. It is part of the intent, and excludes `after`."
	case "after":
		narrowToID(field.Items)
		field.MaxItems = new(service.MaxAfter)
		field.Description = "Ids of the same sender or group. The operation is `waiting`, with no nonce, until they have all succeeded. It is part of the intent."
	case "after_state":
		field.Enum = []any{string(client.WaitFinal), string(client.WaitIncluded), ""}
		field.Description = "How far those in `after` must have come. The default is final; included trusts that no reorg undoes them."
	case "speed":
		field.Enum = []any{string(client.SpeedSlow), string(client.SpeedNormal), string(client.SpeedFast), ""}
		field.Description = "Sets the tip, and how soon it is bumped. The default is normal."
	case "message":
		field.Description = "The text of a personal message. Give exactly one of `message`, `data` and `typed_data`."
	case "typed_data":
		field.Type = huma.TypeObject
		field.Description = "The `types`, `primaryType`, `domain` and `message` of EIP-712. The domain must have this chain's `chainId`."
	case "cursor":
		field.Description = "That of the previous page, unchanged. Its form is not promised."
	case "limit":
		field.Minimum, field.Maximum = new(0.0), new(float64(service.MaxPageLimit))
	case "gas", "max_fee_per_gas":
		field.AnyOf = []*huma.Schema{text("^(0*[1-9][0-9]*|0x0*[1-9a-fA-F][0-9a-fA-F]*)$", ""), {Type: huma.TypeInteger, Minimum: new(1.0)}}
	case "state":
		field.Enum = []any{""}
		for _, state := range storage.States() {
			field.Enum = append(field.Enum, string(state))
		}
	}
}

// narrowToID is for an id that must be given. Where it need not be, an empty one stands for none.
func narrowToID(field *huma.Schema) {
	field.MinLength, field.MaxLength = new(1), new(service.MaxIDLength)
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

// replyNotes says what a field's name and type do not. States and reasons are no enums, since a reply may gain new ones.
var replyNotes = map[string]string{
	"Operation.from":  "The sender. A group's operation has it only with a nonce.",
	"Operation.group": "In lower case. An operation is known by its chain, its id, and its group or with none its sender.",
	"Operation.state": "waiting (it has no nonce), reserved, sent or included, and then succeeded, reverted, no_transfer, cancelled or displaced. " +
		"The record of a signed message is signed, which is final too. More may come, so go by `final` and `verdict`.",
	"Operation.reason":      "Why it is cancelled: requested, deadline, invalid, unsigned, nonce_gap, dependency, replaced or too_late. More may come.",
	"Operation.waiting_for": "Those of `after` that have yet to succeed",
	"Operation.replaced_by": "The id of its replacement. Either may run until both are final.",
	"Operation.superseded":  "It is final, and one that it replaced, or that replaced it, has paid or may have. Do not pay again.",
	"Operation.message":     "What was signed, in the state signed. Such an operation is no transaction, and its verdict stays open.",
	"Message.type":          "personal, or the primary type of `typed_data`",
	"Message.data":          "The bytes of a personal message",
	"Message.grants":        "What a permit lets each spender take",
	"Signature.signature":   "r, s and v, with a v of 27 or 28",
	"Signature.id":          "That of the operation which records it",
	"Group.in_doubt":        "It is paused because its store, or a member's, may have forgotten ids.",
	"Status.address":        "A group has none.",
	"Status.waiting":        "Operations that have no nonce. They are not in the backlog.",
}

// fitToReplies lets the object gain fields, and says which of them can be null or missing.
func fitToReplies(schema *huma.Schema, t reflect.Type) {
	schema.AdditionalProperties = nil
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if property := schema.Properties[name]; property != nil {
			property.Nullable = false
			property.Description = cmp.Or(replyNotes[t.Name()+"."+name], property.Description)
			if field.Type.Kind() == reflect.Pointer && options == "" && t != reflect.TypeFor[client.ErrorReply]() {
				schema.Properties[name] = orNull(property)
			}
		}
	}
	if kept, canExpire := keptAfterExpiry()[t]; canExpire {
		schema.Description = "After the retention period an operation has `expired`, and lacks most of the fields that are not required."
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
