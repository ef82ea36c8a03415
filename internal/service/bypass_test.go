package service_test

import (
	"errors"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/api/console"
	httpapi "github.com/dispatcher/dispatcher/internal/api/http"
	natsapi "github.com/dispatcher/dispatcher/internal/api/nats"
	"github.com/dispatcher/dispatcher/internal/service"
	"github.com/dispatcher/dispatcher/rpcgate"
)

// isBehindTheService reports whether a package has a way to a sender, or to callers' rights.
func isBehindTheService(path string) bool {
	return slices.ContainsFunc([]string{"actors", "sender", "internal/book", "internal/policy", "internal/access"}, func(name string) bool {
		return strings.HasPrefix(path+"/", "github.com/dispatcher/dispatcher/"+name+"/")
	})
}

// reach visits each type that code in another package can get at from a value of the first, and says by which path.
func reach(from reflect.Type, path string, found map[reflect.Type]string) {
	if _, seen := found[from]; seen {
		return
	}
	found[from] = path
	for _, receiver := range []reflect.Type{from, reflect.PointerTo(from)} {
		for method := range receiver.Methods() {
			reach(method.Type, path+"."+method.Name, found)
		}
	}
	switch from.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Chan:
		reach(from.Elem(), path, found)
	case reflect.Map:
		reach(from.Key(), path, found)
		reach(from.Elem(), path, found)
	case reflect.Func:
		for _, part := range slices.Concat(slices.Collect(from.Ins()), slices.Collect(from.Outs())) {
			reach(part, path, found)
		}
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(from) {
			if field.IsExported() {
				reach(field.Type, path+"."+field.Name, found)
			}
		}
	default:
	}
}

// A Go value can be used without importing its package, so a rule on imports alone would not do.
func TestNothingThatAnEntranceIsGivenLeadsBehindTheService(t *testing.T) {
	found := map[reflect.Type]string{}
	for _, given := range []reflect.Type{reflect.TypeFor[rpcgate.Config](), reflect.TypeFor[natsapi.API](), reflect.TypeFor[httpapi.Config](), reflect.TypeFor[console.Page]()} {
		reach(given, given.String(), found)
	}
	if found[reflect.TypeFor[service.SendFailure]()] == "" {
		t.Fatal("the walk did not get as far as the service's results")
	}
	for reached, path := range found {
		if isBehindTheService(reached.PkgPath()) {
			t.Errorf("%s leads to %s", path, reached)
		}
	}
}

func TestNoEntranceImportsWhatIsBehindTheService(t *testing.T) {
	for _, root := range []string{"../../rpcgate", "../api"} {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			// Webhooks take no request, and are given their callers' endpoints. The linter keeps them from the router.
			if path == filepath.Join(root, "webhook") {
				return filepath.SkipDir
			}
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, spec := range file.Imports {
				if imported, _ := strconv.Unquote(spec.Path.Value); isBehindTheService(imported) {
					t.Errorf("%s imports %s", path, imported)
				}
			}
			return nil
		})
		check(t, err)
	}
}

func TestOnlyTheServiceMakesACaller(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[service.Caller]()) {
		if field.IsExported() {
			t.Errorf("an entrance can set Caller.%s", field.Name)
		}
	}
	// Neither has a router, so a request that got past the checks would panic.
	config := service.Config{Directory: directory(access.Sender{Address: from}), AllowGuest: true}
	s, other := service.New(config), service.New(config)
	for name, caller := range map[string]service.Caller{
		"the zero caller": {}, "a wrong token": s.Authenticate(service.NewToken("wrong")), "another service's": worker(other), "the guest": s.Guest(),
	} {
		_, submitted := s.Submit(t.Context(), service.Request[service.SubmitBody]{Caller: caller, Target: target, Body: payment("a", 1)})
		_, cancelled := s.Cancel(t.Context(), service.Request[service.CancelBody]{Caller: caller, Target: target, Body: service.CancelBody{ID: "a"}})
		_, bumped := s.Bump(t.Context(), service.Request[service.BumpBody]{Caller: caller, Target: target, Body: service.BumpBody{ID: "a"}})
		_, paused := s.Pause(t.Context(), service.Request[service.NoBody]{Caller: caller, Target: target})
		_, sent := s.Send(t.Context(), service.SendRequest{Caller: caller, Chain: key.Chain, From: from, To: &to})
		for i, err := range []error{submitted, cancelled, bumped, paused, sent.Code} {
			if !errors.Is(err, client.Unauthorized) {
				t.Errorf("%s: request %d got %v", name, i, err)
			}
		}
	}
}
