package console

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/service"
)

type overview struct {
	// Now is the service's clock, by which the page tells ages.
	Now       time.Time       `json:"now"`
	Senders   []shownSender   `json:"senders"`
	Groups    []shownSender   `json:"groups"`
	Members   []client.Member `json:"members"`
	Chains    []Chain         `json:"chains"`
	Providers []Provider      `json:"providers"`
}

// shownSender is a sender or a group.
type shownSender struct {
	client.Status
	Remedies []remedy  `json:"remedies,omitempty"`
	Concerns []concern `json:"concerns,omitempty"`
	// Pause is set for a group that is not paused.
	Pause *remedy `json:"pause,omitempty"`
}

func (p Page) overview(r *http.Request, caller service.Caller) (overview, error) {
	list, err := p.Service.Senders(r.Context(), service.Request[service.NoBody]{Caller: caller})
	return overview{
		Now: time.Now(), Senders: p.advise(list.Senders, list.Senders), Groups: p.advise(list.Groups, list.Senders),
		Members: list.Members, Chains: p.Chains, Providers: append([]Provider{}, p.Providers()...),
	}, err
}

func (p Page) advise(statuses, senders []client.Status) []shownSender {
	shown := make([]shownSender, len(statuses))
	for i, s := range statuses {
		shown[i] = shownSender{Status: s, Remedies: p.remedies(s), Concerns: p.concerns(s, senders)}
		if s.Group != nil && !s.Paused {
			shown[i].Pause = new(on(s, "A pause stops new ids, and keeps waiting work from the members. What has a nonce goes on:", "pause"))
		}
	}
	return shown
}

// sender adds the pauses, which the overview lacks.
func (p Page) sender(r *http.Request, caller service.Caller) (client.Status, error) {
	return p.Service.Status(r.Context(), service.Request[service.NoBody]{Caller: caller, Target: targetOf(r)})
}

func (p Page) webhooks(r *http.Request, caller service.Caller) (client.WebhookList, error) {
	return p.Service.Webhooks(r.Context(), service.Request[service.NoBody]{Caller: caller})
}

func (p Page) token(r *http.Request, caller service.Caller) (client.Token, error) {
	request := service.Request[client.TokenRequest]{Caller: caller}
	if request.Body.ChainID, request.Malformed = strconv.ParseUint(r.URL.Query().Get("chain"), 10, 64); request.Malformed == nil {
		request.Body.Address, request.Malformed = client.ParseAddress(r.URL.Query().Get("address"))
	}
	return p.Service.Token(r.Context(), request)
}

func targetOf(r *http.Request) service.Target {
	query := r.URL.Query()
	return service.Target{Chain: strings.TrimSpace(query.Get("chain")), Sender: strings.TrimSpace(query.Get("sender")), Source: "the URL"}
}
