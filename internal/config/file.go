package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// file is the TOML as written. A nil field was left out.
type file struct {
	DataDir *string      `toml:"data_dir"`
	RPC     rpcTable     `toml:"rpc"`
	Admin   adminTable   `toml:"admin"`
	NATS    natsTable    `toml:"nats"`
	Cluster clusterTable `toml:"cluster"`
	Storage struct {
		Backend     *string `toml:"backend"`
		URL         *string `toml:"url"`
		ClusterID   *string `toml:"cluster_id"`
		Replicas    *int64  `toml:"replicas"`
		Retention   *string `toml:"retention"`
		MaxRetained *int64  `toml:"max_retained"`
		Shards      *int64  `toml:"shards"`

		EncryptionKey  *string  `toml:"encryption_key"`
		DecryptionKeys []string `toml:"decryption_keys"`
	} `toml:"storage"`
	Pool struct {
		Enabled       bool    `toml:"enabled"`
		OnRestart     *string `toml:"on_restart"`
		MaxAge        *string `toml:"max_age"`
		ReplyHold     *string `toml:"reply_hold"`
		ReorderWindow *string `toml:"reorder_window"`
		FallbackAfter *string `toml:"fallback_after"`
		MaxPerWallet  *int64  `toml:"max_per_wallet"`
		MaxTotal      *int64  `toml:"max_total"`
		MaxWallets    *int64  `toml:"max_wallets"`
	} `toml:"pool"`
	Chains  []chainTable  `toml:"chains"`
	Senders []senderTable `toml:"senders"`
	Groups  []groupTable  `toml:"groups"`
	Callers []callerTable `toml:"callers"`
	Unsafe  Unsafe        `toml:"unsafe"`
}

type chainTable struct {
	ID                   *int64        `toml:"id"`
	Kind                 *string       `toml:"kind"`
	URLs                 []string      `toml:"urls"`
	Confirmations        *numberOrText `toml:"confirmations"`
	Fees                 *string       `toml:"fees"`
	MaxInFlight          *int64        `toml:"max_in_flight"`
	MaxBacklog           *int64        `toml:"max_backlog"`
	MaxFeePerGas         *string       `toml:"max_fee_per_gas"`
	MaxCancelFeePerGas   *string       `toml:"max_cancel_fee_per_gas"`
	Mempool              *bool         `toml:"mempool"`
	BumpPercent          *int64        `toml:"bump_percent"`
	GapFillAfter         *string       `toml:"gap_fill_after"`
	MaxFee               *string       `toml:"max_fee"`
	MaxGas               *int64        `toml:"max_gas"`
	BumpAfter            *string       `toml:"bump_after"`
	RebroadcastAfter     *string       `toml:"rebroadcast_after"`
	PollInterval         *string       `toml:"poll_interval"`
	BatchSize            *int64        `toml:"batch_size"`
	CallsPerSecond       *int64        `toml:"calls_per_second"`
	MinPriorityFeePerGas *string       `toml:"min_priority_fee_per_gas"`
	ABIs                 []string      `toml:"abis"`
	hederaKeys
}

type callerTable struct {
	Name      string         `toml:"name"`
	Token     *string        `toml:"token"`
	Tokens    []string       `toml:"tokens"`
	Role      *string        `toml:"role"`
	Senders   []string       `toml:"senders"`
	RequireID bool           `toml:"require_id"`
	Policy    policyTable    `toml:"policy"`
	Webhooks  []webhookTable `toml:"webhooks"`
}

// numberOrText takes a TOML integer or string as it was written.
type numberOrText struct{ text string }

func (n *numberOrText) UnmarshalText(text []byte) error {
	n.text = string(text)
	return nil
}

// ReadText honours a byte-order mark, which Windows editors write.
func ReadText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// decode reports where the text is wrong without quoting it, since a line may hold a secret.
func decode(path string, text []byte) (f file, unknownKeys []error, err error) {
	err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&f)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		for _, e := range unknown.Errors {
			line, _ := e.Position()
			unknownKeys = append(unknownKeys, fmt.Errorf("%s, line %d: unknown key %s", path, line, strings.Join(e.Key(), ".")))
		}
		return f, unknownKeys, nil
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return f, nil, fmt.Errorf("%s, line %d: %s", path, line, withoutGoNames(syntax))
	}
	return f, nil, err
}

func withoutGoNames(err *toml.DecodeError) string {
	message := strings.TrimPrefix(err.Error(), "toml: ")
	given, target, mismatch := strings.Cut(strings.TrimPrefix(message, "cannot decode TOML "), " into ")
	if !mismatch {
		return message
	}
	wanted := "a table"
	for _, kind := range [][2]string{
		{"map[string]string", "a table of strings"}, {"[]string", "a list of strings"}, {"[]int64", "a list of integers"}, {"signTable", `a list of tables such as { type = "personal" }`},
		{"Table", "a [[table]]"}, {"numberOrText", "a number or a string"},
		{"string", "a string in quotes"}, {"int64", "an integer"}, {"bool", "true or false"},
	} {
		if strings.HasSuffix(target, kind[0]) {
			wanted = kind[1]
			break
		}
	}
	return fmt.Sprintf("expected %s, found a TOML %s", wanted, given)
}

// keyLines finds the line of each key and table, under names such as "chains.0.urls".
func keyLines(text []byte) map[string]int {
	lines, arrayLengths := map[string]int{}, map[string]int{}
	var parser unstable.Parser
	parser.Reset(text)
	table := ""
	for parser.NextExpression() {
		node := parser.Expression()
		var parts []string
		line := 0
		for keys := node.Key(); keys.Next(); {
			parts = append(parts, string(keys.Node().Data))
			line = parser.Shape(keys.Node().Raw).Start.Line
		}
		name := strings.ToLower(strings.Join(parts, ".")) // the decoder ignores case too
		// A table such as [callers.policy] belongs to the latest of its array.
		if length := arrayLengths[strings.ToLower(parts[0])]; length > 0 && node.Kind != unstable.KeyValue {
			name = strings.Replace(name, ".", "."+strconv.Itoa(length-1)+".", 1)
		}
		switch node.Kind {
		case unstable.ArrayTable:
			arrayLengths[name]++
			name += "." + strconv.Itoa(arrayLengths[name]-1)
			table = name + "."
		case unstable.Table:
			table = name + "."
		default:
			name = table + name
		}
		lines[name] = line
	}
	return lines
}
