package link

import (
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// Rates are in calls a second.
const (
	// freePlanRate is the guess for a provider that refuses before it has shown what it takes.
	freePlanRate = 20
	lowestRate   = 2
	// Above highestRate a learned limit is dropped.
	highestRate = 10_000
	// margin is the share of what the provider was seen to take that is then used.
	margin = 0.97
	// guessDoubling is how long a limit that is only a guess takes to double.
	guessDoubling = 1700 * time.Millisecond
	// doublingTime is how long a limit that was met takes to double. It rises with the cube of the time, so it
	// stays near that limit for long, and then leaves it fast.
	doublingTime = 15 * time.Second
	// costlySlowness stretches both where a refusal demands a pause.
	costlySlowness = 5
	// longestRateRefusal tells an outage from a rate limit that comes in the same words.
	longestRateRefusal = 3 * time.Second
	// rateMemory is how long after a refusal the limit is a guess again.
	rateMemory = 10 * time.Minute
)

// pace keeps calls within a provider's rate limit. It has none until the provider refuses. From then on
// it rises only while calls are waiting, and falls at each refusal to just under what was last taken.
type pace struct {
	limiter *rate.Limiter
	// stated is the configured limit, or 0.
	stated int
	known
	// heldAt is when a call last had to wait.
	heldAt time.Time
	// recent holds the replies of the second before the last answer, and the refusals since.
	recent []sample
	// loweredAt is set from a fall until the next answer, so that an outage counts as one refusal. before is what was known until then.
	loweredAt time.Time
	before    *known
}

// known is what refusals have shown.
type known struct {
	// base is the rate as it was last lowered, or 0 for no limit. heldFor is how long calls have waited since.
	base    float64
	heldFor time.Duration
	// level is what the provider took in the second before it refused a rate that was too high, at metAt.
	level int
	metAt time.Time
	// costly is set when that refusal demanded a pause.
	costly bool
}

type sample struct {
	at                time.Time
	answered, refused int
}

func newPace(stated int) pace {
	p := pace{stated: stated}
	if stated > 0 {
		p.base = p.highest()
		p.limiter = rate.NewLimiter(rate.Limit(p.base), p.burstAt(p.base))
	}
	return p
}

// highest leaves room for a burst, so that no one second holds more than the stated limit.
func (p *pace) highest() float64 {
	if p.stated == 0 {
		return highestRate
	}
	return max(float64(p.stated+1-p.burstAt(0)), 0.8*float64(p.stated))
}

func (p *pace) burstAt(perSecond float64) int {
	if p.stated > 0 {
		return max(p.stated/20, min(2, (p.stated+4)/5))
	}
	return max(min(4, int(perSecond)), int(perSecond/4))
}

// rate is 0 for no limit.
func (p *pace) rate() float64 {
	if p.limiter == nil {
		return 0
	}
	return float64(p.limiter.Limit())
}

// burst is the most calls that can ever leave at once.
func (p *pace) burst() int {
	if p.limiter == nil {
		return math.MaxInt
	}
	return p.limiter.Burst()
}

// allowance is how many calls the next request should have: all that may leave now, or a twentieth of a second's.
func (p *pace) allowance(now time.Time) int {
	if p.limiter == nil {
		return math.MaxInt
	}
	return min(p.burst(), max(1, int(p.rate()/20), int(p.limiter.TokensAt(now))))
}

func (p *pace) isHolding(now time.Time) bool { return now.Sub(p.heldAt) < time.Second }

// take lets that many calls leave, or returns how long they must wait.
func (p *pace) take(now time.Time, calls int) (wait time.Duration) {
	if p.limiter == nil || p.limiter.AllowN(now, calls) {
		return 0
	}
	wait = time.Duration((float64(calls) - p.limiter.TokensAt(now)) / p.rate() * float64(time.Second))
	if p.isHolding(now) {
		p.heldFor += now.Sub(p.heldAt)
	}
	p.heldAt = now
	p.apply(now)
	return max(wait, time.Millisecond)
}

// apply gives the limiter the rate that follows from what is known.
func (p *pace) apply(now time.Time) {
	held := p.heldFor
	if p.costly {
		held /= costlySlowness
	}
	growth := math.Exp2(float64(held) / float64(guessDoubling))
	if now.Sub(p.metAt) < rateMemory {
		growth = 1 + math.Pow(float64(held)/float64(doublingTime), 3)
	}
	switch perSecond := min(p.base*growth, p.highest()); {
	case p.base == 0 || (p.stated == 0 && perSecond == highestRate):
		p.limiter, p.base = nil, 0
	case p.limiter == nil:
		p.limiter = rate.NewLimiter(rate.Limit(perSecond), p.burstAt(perSecond))
	default:
		p.limiter.SetLimitAt(now, rate.Limit(perSecond))
		p.limiter.SetBurstAt(now, p.burstAt(perSecond))
	}
}

func (p *pace) note(now time.Time, answered, refused int) {
	const mostSamples = 4096
	p.recent = append(p.recent[max(0, len(p.recent)+1-mostSamples):], sample{now, answered, refused})
	if answered == 0 {
		return
	}
	p.recent = p.recent[slices.IndexFunc(p.recent, func(s sample) bool { return now.Sub(s.at) < time.Second }):]
	if p.before != nil && now.Sub(p.loweredAt) > longestRateRefusal {
		p.known = *p.before
		p.apply(now)
	}
	p.loweredAt, p.before = time.Time{}, nil
}

// slowDown follows a refusal. A provider also fails now and then whatever our rate, and slowing
// for each such failure would end at a crawl. So a refusal counts only if it demands a pause,
// if it names a limit and comes at about the rate of the last, or if many calls are refused.
func (p *pace) slowDown(now time.Time, namesLimit, demandsPause bool) {
	answered, refused, refusals := 0, 0, 0
	for _, s := range p.recent {
		answered += s.answered
		refused += s.refused
		refusals += min(s.refused, 1)
	}
	many := (refusals >= 3 && 8*refused >= answered) || (refusals == 2 && refused >= answered)
	if now.Sub(p.metAt) >= rateMemory {
		p.level = 0
	}
	if !p.loweredAt.IsZero() || (!many && !demandsPause && (!namesLimit || 10*answered < 9*p.level)) {
		return
	}
	if p.loweredAt = now; !namesLimit && !demandsPause {
		p.before = new(p.known)
	}
	p.costly = demandsPause
	taken := margin * float64(answered)
	switch current := p.rate(); {
	case current == 0:
		p.base = max(taken, freePlanRate)
		p.metAt = time.Time{}
	case !p.isHolding(now) || answered == 0:
		// Our rate was not what it refused, or nothing shows what it would take.
		p.base = min(current, max(taken, current/2, freePlanRate))
	default:
		p.base = max(min(taken, margin*current), current/2, lowestRate)
		p.metAt = now
		if p.level = max(p.level, answered); many || demandsPause {
			p.level = answered
		}
	}
	p.heldFor = 0
	p.apply(now)
	if p.limiter != nil {
		// The provider has nothing saved up for us either.
		p.limiter.AllowN(now, int(p.limiter.TokensAt(now)))
	}
}
