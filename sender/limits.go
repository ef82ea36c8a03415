package sender

import (
	"time"

	"github.com/dispatcher/dispatcher/internal/retry"
)

var (
	// effectPause follows an effect that failed.
	effectPause = retry.Schedule{First: retryPause, Longest: 8 * time.Second}
	// breakPause spaces out envelopes that keep failing, since each costs the payer.
	breakPause = retry.Schedule{First: retryPause, Longest: 30 * time.Second}
)

const (
	// answerTimeout is how long an effect may go unanswered before it is made again.
	answerTimeout = 30 * time.Second
	// retryPause is the least time before something that failed is tried again.
	retryPause = time.Second
	// searchGrace leaves the watcher time to bring a receipt before the sender asks for it.
	searchGrace = 3 * time.Second
	// watcherPatience extends that while the watcher is known to be behind.
	watcherPatience = 20 * time.Second
	// askPatience is how long the reply to a bump or a cancel waits for its attempt.
	askPatience = 2 * time.Second
	// stallPatience is the least time that a pooled attempt waits before that shows as a block.
	stallPatience = time.Minute
	// longestCountLag is how long before its reservation a nonce may have been used, unseen.
	longestCountLag = 2 * time.Hour
	// A trace that has to scan blocks costs a call for each, so it is repeated far less often.
	longestTracePause = 2 * time.Minute
	longestScanPause  = time.Hour
	// idleReadInterval keeps an idle sender's balance and nonce current.
	idleReadInterval = time.Minute
	// codeReadInterval is for a delegation that shows in no other way.
	codeReadInterval = 10 * time.Minute
	// estimateLife is how old the estimate of a call may be when it is signed.
	estimateLife = time.Minute
	// starvedPatience is how long a node may want more gas than we can give before the operation is cancelled.
	starvedPatience = 2 * time.Minute

	// followInterval spaces the questions about envelopes in flight.
	followInterval = 200 * time.Millisecond
	// admissionPatience is how long a wallet waits for its turn at a node before it gets its hash.
	admissionPatience = time.Second
	// obstacleGrace keeps a throttle that is merely busy from showing as a block.
	obstacleGrace = 3 * time.Second
	// mirrorPatience is how long the mirror may lag before that shows as a block.
	mirrorPatience = time.Minute
	// envelopeLife is the longest that Hedera lets an envelope stay valid.
	envelopeLife = 3 * time.Minute
	// maxWalletFailures is how many envelopes the payer spends on a wallet transaction that fails.
	maxWalletFailures = 3

	// The most that one effect carries.
	maxDrafts         = 256
	maxBroadcasts     = 160
	maxEstimates      = 64
	maxBroadcastBytes = 1 << 20
	maxEnvelopes      = 32
	maxSearches       = 500
	maxBlockChecks    = 256
	maxAnnouncements  = 256

	// maxSignedAhead is how far signing may run ahead of sending, so that fees are current when they leave.
	maxSignedAhead = 512
	// guaranteedWindow is how many of a sender's transactions every mempool has room for.
	guaranteedWindow = 16
	// maxGapped is how many geth keeps behind a gap. It drops more without a word, and a provider that runs a batch's calls at once makes gaps.
	maxGapped = 64

	// maxHeldBytes bounds what entries that are not final hold in memory: see slot.weight.
	maxHeldBytes = 128 << 20
	// leastUnfinal is how many entries may wait for finality, unless the backlog's limit is higher.
	leastUnfinal = 100_000
	// maxAttempts bounds the fee bumps of an operation and the replacements of a wallet transaction.
	maxAttempts = 32
	// maxBumpActs bounds an operation's audit trail, and so the bumps that can be asked for.
	maxBumpActs = 128
	// maxPauses is how many pauses and resumes the sender's record keeps. Every commit carries them.
	maxPauses = 64
	// maxDrops is how many dropped transactions a wallet can still ask about.
	maxDrops = 64
	// maxCancelAttempts are allowed beyond those, so that an operation can always be cancelled.
	maxCancelAttempts = 16
	// maxEscalation is how often a refused replacement is raised at once, unless someone asked for it.
	maxEscalation = 3
	// maxFilledGap is the widest gap that is filled unasked. A wider one more likely comes from a wrong count.
	maxFilledGap = 16
	// invalidVerdicts in a row cancel an operation. One may be a provider's mistake.
	invalidVerdicts = 2
)
