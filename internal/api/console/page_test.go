package console

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/service"
)

func TestOnlyAnOpenPageUnderALoopbackNameNeedsNoToken(t *testing.T) {
	for _, c := range []struct {
		open     bool
		host     string
		admitted bool
	}{{true, "localhost:9545", true}, {true, "rebound.test:9545", false}, {false, "localhost:9545", false}} {
		page := Page{Service: service.New(service.Config{Directory: access.NewDirectory(nil, nil, nil), AllowGuest: c.open})}
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+c.host+"/api/status", nil)
		if admitted := !page.caller(request).IsAnonymous(); admitted != c.admitted {
			t.Errorf("%+v: admitted is %t", c, admitted)
		}
	}
}

func TestARefusalHasTheStatusOfItsCode(t *testing.T) {
	page := Page{Service: service.New(service.Config{AllowGuest: true})}
	for code, want := range map[client.Code]int{
		client.InvalidRequest: http.StatusBadRequest, client.Unauthorized: http.StatusForbidden,
		client.NotFound: http.StatusNotFound, client.UnknownSender: http.StatusNotFound, client.Unavailable: http.StatusServiceUnavailable,
	} {
		refuse := asJSON(page, func(*http.Request, service.Caller) (int, error) { return 0, service.Refusef(code, "no") })
		recorder := httptest.NewRecorder()
		refuse(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/api/operation", nil))
		if recorder.Code != want {
			t.Errorf("%s is %d", code, recorder.Code)
		}
	}
}
