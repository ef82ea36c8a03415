package console

import (
	"fmt"
	"strings"

	"github.com/dispatcher/dispatcher/client"
)

// remedy is one thing to do about a sender, a group or an operation. Its command runs as it stands, in a shell that has the DISPATCHER_ variables.
type remedy struct {
	Advice  string `json:"advice"`
	Command string `json:"command"`
	// OnHost is set for a command that reads the configuration, and so needs the service's files and environment.
	OnHost bool `json:"on_host,omitempty"`
}

// target is the sender or group of a command.
type target struct {
	chain uint64
	from  string
}

func (t target) run(advice string, words ...string) remedy {
	return remedy{Advice: advice, Command: fmt.Sprintf("dispatcher %s --chain %d --from %s", strings.Join(words, " "), t.chain, quote(t.from))}
}

// on is a command for that sender or group alone.
func on(s client.Status, advice string, words ...string) remedy {
	if s.Group != nil {
		return target{s.ChainID, s.Name}.run(advice, words...)
	}
	return target{s.ChainID, s.Address.String()}.run(advice, words...)
}

// onOperation sends a command about a group's operation to the group, also where a member shows it: only there do the group's budgets judge a bump.
func (t target) onOperation(advice, verb, id string, flags ...string) remedy {
	if rest, atMember := strings.CutPrefix(id, "dispatcher/group/"); atMember {
		t.from, id, _ = strings.Cut(rest, "/")
	}
	return t.run(advice, append([]string{verb, idFlag(id)}, flags...)...)
}

// onObstacle is a command for the operation that holds the sender up.
func onObstacle(s client.Status, advice, verb string, flags ...string) remedy {
	return target{s.ChainID, s.Address.String()}.onOperation(advice, verb, s.Obstacle.ID, flags...)
}

// onHost falls back on the status under the dev command, which has no file to check or to reload.
func (p Page) onHost(s client.Status, advice, verb string) remedy {
	if p.ConfigFile == "" {
		return on(s, "This service has no configuration file to "+verb+". See whether it has cleared:", "status")
	}
	return remedy{Advice: advice, Command: "dispatcher " + verb + " --config " + quote(p.ConfigFile), OnHost: true}
}
