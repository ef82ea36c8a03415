package service

import (
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/sender"
)

func renderObstacle(o sender.Obstacle) *client.Obstacle {
	switch {
	case o.ID != "":
		return &client.Obstacle{ID: o.ID, MaxFeePerGas: client.NewWei(o.Ceiling)}
	case o.TopUp != nil:
		return &client.Obstacle{TopUp: client.NewWei(o.TopUp)}
	case o.Below > o.From:
		return &client.Obstacle{Nonces: &client.NonceRange{First: o.From, Last: o.Below - 1}}
	}
	return nil
}
