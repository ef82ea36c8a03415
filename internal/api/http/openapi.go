package http

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
)

const securityScheme = "token"

// openAPIServer makes the file when it is first asked for, so that no start pays for it.
func (a *API) openAPIServer() func(context.Context, *exchange) error {
	file := sync.OnceValues(func() ([]byte, error) { return json.Marshal(describe(a.routes)) })
	return func(_ context.Context, x *exchange) error {
		body, err := file()
		if err == nil {
			x.write(http.StatusOK, body)
		}
		return err
	}
}

func describe(routes []route) *huma.OpenAPI {
	s := newSchemas()
	file := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title: "dispatcher", Version: service.APIVersion,
			Description: "Owns the nonces of its senders. After a 503, a timeout or any answer without an error's body, send the same id again, to the same sender or group.",
		},
		Security: []map[string][]string{{securityScheme: {}}},
		Components: &huma.Components{
			SecuritySchemes: map[string]*huma.SecurityScheme{securityScheme: {Type: "http", Scheme: "bearer", Description: "A caller's token"}},
		},
	}
	for _, r := range routes {
		if !r.public {
			file.AddOperation(r.describe(s))
		}
	}
	file.Components.Schemas = s.components()
	return file
}

func (r route) describe(s schemas) *huma.Operation {
	operation := &huma.Operation{Method: r.method, Path: strings.Join(r.segments, "/"), OperationID: r.name, Summary: r.summary, Responses: r.responses(s)}
	fields := s.fieldsOf(r.request)
	if slices.Contains(r.required, "id") || slices.Contains(r.segments, "{id}") {
		narrowToID(fields["id"])
	}
	for _, segment := range r.segments {
		if name, is := parameterIn(segment); is {
			operation.Parameters = append(operation.Parameters, &huma.Param{Name: name, In: "path", Required: true, Schema: pathSchema(name, fields)})
			delete(fields, name)
			for _, other := range inPlaceOf[name] {
				delete(fields, other)
			}
		}
	}
	if r.method == http.MethodPost {
		body := map[string]*huma.MediaType{jsonType: {Schema: requestObject(fields, r.required)}}
		if r.example != "" {
			body[jsonType].Example = json.RawMessage(r.example)
		}
		operation.RequestBody = &huma.RequestBody{Required: len(r.required) > 0, Content: body}
		return operation
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		operation.Parameters = append(operation.Parameters, &huma.Param{Name: name, In: "query", Schema: fields[name]})
	}
	if r.streams {
		operation.Parameters = append(operation.Parameters, &huma.Param{
			Name: resumeHeader, In: "header", Description: "For a stream, this stands in place of cursor.", Schema: &huma.Schema{Type: huma.TypeString},
		})
	}
	return operation
}

// inPlaceOf has the fields that a request cannot have once its path has given another.
var inPlaceOf = map[string][]string{"id": {"hash", "nonce"}}

func pathSchema(name string, fields map[string]*huma.Schema) *huma.Schema {
	switch name {
	case chainParameter:
		return &huma.Schema{Type: huma.TypeInteger, Format: "int64", Minimum: new(0.0), Description: "The chain's id"}
	case senderParameter:
		return &huma.Schema{Type: huma.TypeString, Pattern: "^(0[xX][0-9a-fA-F]{40}|[A-Za-z][A-Za-z0-9_-]{0,63})$", Description: "A sender's address or name, or a group's name"}
	}
	return fields[name]
}

func (r route) responses(s schemas) map[string]*huma.Response {
	withJSON := func(description string, t reflect.Type) *huma.Response {
		return &huma.Response{Description: description, Content: map[string]*huma.MediaType{jsonType: {Schema: s.reply(t)}}}
	}
	responses := map[string]*huma.Response{"200": withJSON("Done", r.reply)}
	if r.creates {
		responses["200"].Description = "The id was known, and this is its operation"
		responses["201"] = withJSON("The id was new", r.reply)
	}
	if r.streams {
		responses["200"].Content[streamType] = &huma.MediaType{Schema: &huma.Schema{
			Type: huma.TypeString, Description: "Each event has a cursor as its id, the type `operation.<state>`, and an Operation as its data.",
		}}
	}
	codes := map[int][]string{http.StatusUnauthorized: {string(client.Unauthorized)}, http.StatusUnsupportedMediaType: {string(client.InvalidRequest)}}
	for _, code := range slices.Sorted(maps.Keys(statuses)) {
		codes[statuses[code]] = append(codes[statuses[code]], string(code))
	}
	for status, names := range codes {
		responses[strconv.Itoa(status)] = withJSON(strings.Join(names, ", "), reflect.TypeFor[client.ErrorReply]())
	}
	return responses
}
