package config

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strconv"
)

// A setting of the relay stops the start if without it transactions would fare otherwise, a wrong answer
// would pass for a right one, or something that the operator has closed would be open. Others only warn.

// isOn reads a flag as the relay does.
func (c *checker) isOn(name string) bool { return c.getenv(name) == "true" }

// number is false for a variable that is not set, or is no number.
func (c *checker) number(name string) (float64, bool) {
	value, err := strconv.ParseFloat(c.getenv(name), 64)
	return value, err == nil
}

func (c *checker) refuseLostSending(pool bool) {
	const poolFix = "set ENABLE_TX_POOL=true, which is the relay's default and not the dispatcher's"
	if c.isOn("ENABLE_NONCE_ORDERING") && !pool {
		c.blamef("ENABLE_NONCE_ORDERING", "only the pool keeps a wallet's sends in order, and it is off: %s", poolFix)
	}
	if c.getenv("ENABLE_TX_POOL") == "" {
		c.warnf("the pool is off, so a pending count leaves out what is in flight: %s", poolFix)
		if c.isOn("TXPOOL_API_ENABLED") {
			c.blamef("TXPOOL_API_ENABLED", "the pool is off, so txpool_* would always be empty: %s", poolFix)
		}
	}
	if c.isOn("TX_TYPE_4_ENABLED") {
		c.blamef("TX_TYPE_4_ENABLED", "transactions of type 4 are refused: remove it if no wallet sends them")
	}
	if c.isOn("DISABLE_MN_PRECHECKS_ON_TX_SENDING") {
		c.blamef("DISABLE_MN_PRECHECKS_ON_TX_SENDING", "a send is always checked against the mirror, and refused until that shows its funds: remove it")
	}
	if percent, given := c.number("GAS_PRICE_PERCENTAGE_BUFFER"); given && percent != 0 {
		c.blamef("GAS_PRICE_PERCENTAGE_BUFFER", "eth_gasPrice is the network's own price: remove it, and have wallets add the margin, of which Hedera charges nothing")
	}
	const largestCallData = 128 << 10
	for _, name := range []string{"CALL_DATA_SIZE_LIMIT", "SEND_RAW_TRANSACTION_SIZE_LIMIT"} {
		if bytes, given := c.number(name); given && bytes < largestCallData {
			c.blamef(name, "there is no limit below Hedera's own: remove it, and bound what one wallet can cost with HBAR_RATE_LIMIT_BASIC")
		}
	}
	if c.hasSpendingPlans() {
		c.blamef("HBAR_SPENDING_PLANS_CONFIG", "there are no spending plans, so their wallets would get the limit of any other: remove the plans, and set HBAR_RATE_LIMIT_BASIC to what a wallet needs")
	}
}

// hasSpendingPlans follows the relay, which takes JSON or the name of a file, and has no use for plans without an overall limit.
func (c *checker) hasSpendingPlans() bool {
	if total, _ := c.number(budgetVariable); total == 0 {
		return false
	}
	given := cmp.Or(c.getenv("HBAR_SPENDING_PLANS_CONFIG"), "spendingPlansConfig.json")
	var plans []json.RawMessage
	if json.Unmarshal([]byte(given), &plans) == nil {
		return len(plans) > 0
	}
	info, err := os.Stat(given)
	return err == nil && info.Mode().IsRegular()
}

func (c *checker) refuseLostServing() {
	if c.isOn("REQUEST_ID_IS_OPTIONAL") {
		c.blamef("REQUEST_ID_IS_OPTIONAL", "a call with no id is a notification, which gets no answer: have clients send ids, and remove it")
	}
	if given := c.getenv("RPC_HTTP_ENABLED"); given != "" && given != "true" {
		c.blamef("RPC_HTTP_ENABLED", "HTTP and WebSocket share SERVER_PORT: set that to the WebSocket port, close HTTP in a proxy, and remove this")
	}
	lists := []string{"RPC_HTTP_API"}
	if c.isOn("RPC_WS_ENABLED") {
		lists = append(lists, "RPC_WS_API")
		c.warnf("RPC_WS_ENABLED: WebSocket is served on SERVER_PORT, and not on a port of its own: point its clients there")
	}
	for _, name := range lists {
		var namespaces []string
		if json.Unmarshal([]byte(c.getenv(name)), &namespaces) == nil && !slices.Contains(namespaces, "eth") {
			c.blamef(name, "eth_* is always served: remove it, and to refuse sends set READ_ONLY=true")
		}
	}
	if c.isOn("DEBUG_API_ENABLED") {
		c.warnf("DEBUG_API_ENABLED: debug_* is not served on Hedera: keep a relay with READ_ONLY=true for traces")
	}
}
