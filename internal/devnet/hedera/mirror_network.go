package hedera

import (
	"strconv"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

type feesView struct {
	Fees      []feeView `json:"fees"`
	Timestamp timestamp `json:"timestamp"`
}

type feeView struct {
	Gas  int64  `json:"gas"`
	Type string `json:"transaction_type"`
}

// getFees does not lag: the real price comes from a schedule that is published ahead.
func (n *Network) getFees(q *request) (feesView, *failure) {
	p, at := q.paging("asc"), q.span("timestamp", parseTimestamp).high
	// A time in whole seconds may fall just before block 0, so the first price has no beginning.
	price := n.gasPrice.version(max(at, n.gasPrice[0].since))
	view := feesView{Timestamp: timestamp(price.since)}
	for _, kind := range page(paging{q, 3, p.ascending}, []string{"ContractCall", "ContractCreate", "EthereumTransaction"}, every) {
		view.Fees = append(view.Fees, feeView{price.value, kind})
	}
	return view, nil
}

type nodesView struct {
	Nodes []nodeView `json:"nodes"`
	Links links      `json:"links"`
}

type nodeView struct {
	AdminKey         null           `json:"admin_key"`
	Associated       none           `json:"associated_registered_nodes"`
	DeclineReward    bool           `json:"decline_reward"`
	Description      string         `json:"description"`
	File             string         `json:"file_id"`
	Proxy            endpointView   `json:"grpc_proxy_endpoint"`
	MaxStake         null           `json:"max_stake"`
	Memo             string         `json:"memo"`
	MinStake         null           `json:"min_stake"`
	Account          string         `json:"node_account_id"`
	CertificateHash  hexutil.Bytes  `json:"node_cert_hash"`
	ID               int64          `json:"node_id"`
	PublicKey        null           `json:"public_key"`
	RewardRate       null           `json:"reward_rate_start"`
	Endpoints        []endpointView `json:"service_endpoints"`
	Stake            null           `json:"stake"`
	StakeNotRewarded null           `json:"stake_not_rewarded"`
	StakeRewarded    null           `json:"stake_rewarded"`
	StakingPeriod    null           `json:"staking_period"`
	Timestamp        timeRange      `json:"timestamp"`
}

type endpointView struct {
	Domain string `json:"domain_name"`
	IP     string `json:"ip_address_v4"`
	Port   int    `json:"port"`
}

func nodeID(node *node) int64 { return node.account.number - firstNodeNumber }

func (n *Network) listNodes(q *request) (view nodesView, _ *failure) {
	p := q.paging("asc")
	taken := page(p, within(n.nodes, q.span("node.id", parseNumber), nodeID), every)
	view.Nodes, view.Links = list(p, taken, showNode, func(node *node) cursor {
		return cursor{name: "node.id", last: strconv.FormatInt(nodeID(node), 10)}
	})
	return view, nil
}

func showNode(node *node) nodeView {
	return nodeView{
		Description:     "Local node",
		File:            "0.0.102",
		Memo:            node.account.id(),
		Account:         node.account.id(),
		CertificateHash: node.certificateHash,
		ID:              nodeID(node),
		Endpoints:       []endpointView{{IP: node.address.IP.String(), Port: node.address.Port}},
		Timestamp:       timeRange{From: timestamp(node.account.created)},
	}
}
