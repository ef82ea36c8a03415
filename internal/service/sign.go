package service

import (
	"context"
	"math/big"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/message"
	"github.com/dispatcher/dispatcher/storage"
)

// Sign signs a personal message or typed data. Unlike an order, a repeat is judged by policy again, since it yields the signature again.
func (s *Service) Sign(ctx context.Context, request Request[client.SignRequest]) (_ client.Signature, err error) {
	defer classifyResult(&err)
	rights, err := s.checkRole(request.Caller, toSubmit)
	if err != nil {
		return client.Signature{}, err
	}
	key, err := s.resolve(request.Target)
	if err != nil {
		return client.Signature{}, err
	}
	permit, refusal := s.permitToSubmit(ctx, key, rights)
	if refusal != nil {
		return client.Signature{}, refusal
	}
	if key.Kind == storage.KindGroup {
		return client.Signature{}, Refusef(client.InvalidRequest, "sender: %s is a group, which has no key of its own: name a sender", key.Name)
	}
	if err := request.checkDecoded(); err != nil {
		return client.Signature{}, err
	}
	m, err := messageOf(request.Body, key.Chain)
	if err != nil {
		return client.Signature{}, err
	}
	if denial := permit.policy.MessageDenial(m); denial != "" {
		return client.Signature{}, Refusef(client.PolicyDenied, "%s", denial)
	}
	signature, id, err := s.config.Router.SignMessage(ctx, key, rights.Name, permit.policy.Budgets(), m)
	return client.Signature{Signature: signature, Digest: m.Digest(), From: client.Address(key.Address), ID: id}, err
}

func messageOf(body client.SignRequest, chain uint64) (m message.Message, err error) {
	var field string
	switch text, data, typed := body.Message != nil, body.Data != nil, body.TypedData != nil; {
	case text && !data && !typed:
		field = "message"
		m, err = message.Personal([]byte(*body.Message))
	case data && !text && !typed:
		field = "data"
		m, err = message.Personal(*body.Data)
	case typed && !text && !data:
		field = "typed_data"
		m, err = message.Typed(*body.TypedData)
	default:
		return m, Refusef(client.InvalidRequest, "message: give exactly one of message, data and typed_data")
	}
	switch named := m.Domain().ChainID; {
	case err != nil:
		return m, Refusef(client.InvalidRequest, "%s: %s", field, err)
	case m.IsPersonal():
	case named == nil:
		return m, Refusef(client.InvalidRequest, "typed_data: domain.chainId: is missing, so the signature would hold on every chain")
	case named.Cmp(new(big.Int).SetUint64(chain)) != 0:
		return m, Refusef(client.InvalidRequest, "typed_data: domain.chainId: is %s, and this is chain %d", named, chain)
	}
	return m, nil
}

func renderMessage(m *storage.Message) *client.Message {
	if m == nil {
		return nil
	}
	shown := &client.Message{Type: m.Type, Digest: m.Digest, TypedData: m.Content}
	if m.Type == storage.Personal {
		shown.TypedData = nil
		shown.Data = m.Content
	}
	for _, grant := range m.Grants {
		shown.Grants = append(shown.Grants, client.Grant{Token: client.Address(grant.Token), Spender: client.Address(grant.Spender), Amount: client.NewWei(grant.Amount)})
	}
	return shown
}
