package sender

import "time"

const (
	// answerTimeout is how long an effect may go unanswered before it is made again.
	answerTimeout = 30 * time.Second
	// retryPause follows a failed effect. It doubles for an attempt that keeps being refused.
	retryPause = time.Second
	// searchGrace leaves the watcher time to bring a receipt before the sender asks for it.
	searchGrace = 3 * time.Second
	// idleReadInterval keeps an idle sender's balance and nonce current.
	idleReadInterval = 30 * time.Second

	// followInterval spaces the questions about envelopes in flight.
	followInterval = 200 * time.Millisecond
	// admissionPatience is how long a wallet waits for its turn at a node before it gets its hash.
	admissionPatience = time.Second
	// obstacleGrace keeps a throttle that is merely busy from showing as a block.
	obstacleGrace = 3 * time.Second
	// mirrorPatience is how long the mirror may lag before that shows as a block.
	mirrorPatience = time.Minute
	longestBackOff = 30 * time.Second
	// envelopeLife is the longest that Hedera lets an envelope stay valid.
	envelopeLife = 3 * time.Minute
	// maxWalletFailures is how many envelopes the payer spends on a wallet transaction that fails.
	maxWalletFailures = 3

	// The most that one effect carries.
	maxDrafts         = 256
	maxBroadcasts     = 100
	maxBroadcastBytes = 1 << 20
	maxEnvelopes      = 32
	maxSearches       = 500
	maxBlockChecks    = 256
	maxAnnouncements  = 256

	// maxBacklogBytes bounds the call data and wallet transactions that wait for inclusion.
	maxBacklogBytes = 256 << 20
	// maxAttempts bounds the fee bumps of an operation and the replacements of a wallet transaction.
	maxAttempts = 32
	// maxDrops is how many dropped transactions a wallet can still ask about.
	maxDrops = 64
	// bumpPercent is above the 10% that nodes demand of a replacement.
	bumpPercent = 13
)
