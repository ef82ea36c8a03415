package payout

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dispatcher/dispatcher/internal/chain/profile"
)

// rank is how surely a header names its role.
type rank int

const (
	vague rank = iota
	usual
	// exact is the header "id", whose ids may already have been paid.
	exact
	// given comes from --column.
	given
)

// usualNames are written as compact gives them.
var usualNames = []struct {
	role  Role
	rank  rank
	names *regexp.Regexp
}{
	{roleTo, usual, whole(`(to|recipient|receiver|receiving|payee|beneficiary|destination|dest)s?(eth|evm)?(wallet|account)?(address|addr)?`)},
	{roleTo, vague, whole(`(eth|evm|ethereum|erc20|crypto|public)?(wallet|account|address|addr|walletaddress|accountaddress)(e?s)?`)},
	{roleAmount, vague, whole(`sum|total|quantity|qty|tokens`)},
	{roleID, usual, whole(`(invoice|order|external|transaction|reference|ref|unique|request)?(id|no|nr|num|number|ref|reference)|invoice|uuid|idempotencykey`)},
	{roleUnit, usual, whole(`(amount|value)?(unit|denomination|denom)s?`)},
	{roleDecimals, usual, whole(`(token|asset)?decimals`)},
	{roleFrom, usual, whole(`(from|sender|payer)(wallet|account)?(address|addr)?|source(wallet|address)`)},
}

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(` + pattern + `)$`) }

var (
	fillerWords = strings.Fields(`pay payment payout transfer send the in of`)
	amountWords = strings.Fields(`amount amounts amt value`)
	// plainWords say nothing of an amount's asset.
	plainWords = slices.Concat(amountWords, fillerWords, tokenWords, strings.Fields(`to net gross total sum due owed payable required unit units`))
	tokenWords = strings.Fields(`token tokens`)
	baseWords  = []string{BaseUnit, "raw", "smallest", "atomic"}
	assetWords = strings.Fields(`token asset currency ccy symbol ticker coin crypto cryptocurrency erc20 contract`)
	chainWords = strings.Fields(`chain chainid network blockchain`)
	// otherWords make a header about something that is not paid, as in "Token price" and "Network fee".
	otherWords = strings.Fields(`price rate fee fees balance date`)
	// knownAssets are refused where they disagree, under any header. Under a header that names an asset, any text is.
	knownAssets = strings.Fields(`wei gwei ether eth hbar tinybar weth btc wbtc usdc usdt dai usds usde pyusd eurc busd
		pol matic bnb avax xdai celo mnt sol arb usd eur gbp chf jpy cny inr cad aud brl $ € £ ¥ ₹`)

	wordPattern = regexp.MustCompile(`[\pL\pN]+|\p{Sc}|%`)
	camelCase   = regexp.MustCompile(`(\p{Ll}{2})(\p{Lu})`)
	bracketed   = regexp.MustCompile(`[(\[].*`)
)

func isKnownAsset(text string) bool { return slices.Contains(knownAssets, strings.ToLower(text)) }

func words(header string) []string {
	return wordPattern.FindAllString(camelCase.ReplaceAllString(header, "$1 $2"), -1)
}

func compact(text string) string { return strings.ToLower(strings.Join(words(text), "")) }

func among(list []string) func(string) bool {
	return func(word string) bool { return slices.Contains(list, strings.ToLower(word)) }
}

func usualRole(header string) (Role, rank) {
	all := words(header)
	has := func(list []string) bool { return slices.ContainsFunc(all, among(list)) }
	name := strings.ToLower(strings.Join(slices.DeleteFunc(words(bracketed.ReplaceAllString(header, "")), among(fillerWords)), ""))
	switch bare := compact(header); {
	case bare == "id":
		return roleID, exact
	case bare == "payment" || bare == "payout":
		return roleAmount, vague
	case slices.Contains([]string{"no", "nr", "num", "number"}, bare):
		return "", vague // these count rows, and begin again in every file
	}
	for _, candidate := range usualNames {
		if candidate.names.MatchString(name) {
			return candidate.role, candidate.rank
		}
	}
	switch {
	case has(otherWords):
	case has([]string{"currency", "ccy", "symbol"}):
		return roleToken, usual
	case has(amountWords):
		return roleAmount, usual
	case has(chainWords):
		return roleChain, usual
	case has(assetWords):
		return roleToken, usual
	}
	return "", vague
}

// claimsOfHeader returns the words of an amount's header that may name an asset or a unit, as in "Amount (USD)".
// Where a person has chosen the column, only those that look like one count.
func claimsOfHeader(header string, chosen bool) (claims []string) {
	inBrackets := words(bracketed.FindString(header))
	mixedCase := strings.ContainsFunc(header, unicode.IsLower)
	for _, word := range words(header) {
		looksLikeOne := isKnownAsset(word) || among(baseWords)(word) || slices.Contains(inBrackets, word) ||
			mixedCase && len(word) > 1 && word == strings.ToUpper(word) && word != strings.ToLower(word)
		if role, _ := usualRole(word); !among(plainWords)(word) && role != roleAmount && (looksLikeOne || !chosen) {
			claims = append(claims, word)
		}
	}
	return claims
}

// chainAliases add to the names of the profiles.
var chainAliases = map[uint64]string{
	1: "eth mainnet erc20", 11155111: "ethereumsepolia", 10: "op optimism", 42161: "arbitrum arb arb1", 137: "matic pol polygonpos", 80002: "amoy",
	56: "bsc bnb bnbsmartchain binancesmartchain bep20", 43114: "avax avalanchecchain", 100: "gnosischain xdai", 324: "zksync",
	295: "hedera", 296: "hederatestnet", 297: "hederapreviewnet",
}

// namesChain takes a chain's id, also in hex or as CAIP-2 has it, or its name.
func namesChain(text string, chain uint64) bool {
	if id, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(text), "eip155:"), 0, 64); err == nil {
		return id == chain
	}
	name := compact(text)
	return slices.ContainsFunc(strings.Fields(chainAliases[chain]+" "+compact(profile.Of(chain).Name)), func(known string) bool {
		return name == known || name == known+"mainnet"
	})
}
