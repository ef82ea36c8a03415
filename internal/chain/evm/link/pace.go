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
	margin = 0.96
	// quickGrowth is the rise in each second while a limit is only a guess.
	quickGrowth = 1.5
	// doublingTime is how long a limit that was met takes to double. It rises with the cube of
	// the time, so it stays near that limit for long, and then leaves it fast.
	doublingTime = 30 * time.Second
	// rateMemory is how long after a refusal the limit is a guess again.
	rateMemory = 10 * time.Minute
)

// pace keeps calls within a provider's rate limit. It has none until the provider refuses. From then on
// it rises only while calls are waiting, and falls at each refusal to just under what was last taken.
type pace struct {
	limiter *rate.Limiter
	// stated is the configured limit, or 0.
	stated int
	// base is the rate as it was last lowered, or 0 for no limit. heldFor is how long calls have waited since.
	base    float64
	heldFor time.Duration
	heldAt  time.Time
	// level is what the provider took in the second before it refused a rate that was too high, at metAt.
	level int
	metAt time.Time
	// recent holds the replies of the last second.
	recent []sample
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
	return max(float64(p.stated-p.burstAt(0)), 0.8*float64(p.stated))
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
	growth := math.Pow(quickGrowth, p.heldFor.Seconds())
	if now.Sub(p.metAt) < rateMemory {
		growth = 1 + math.Pow(float64(p.heldFor)/float64(doublingTime), 3)
	}
	p.set(now, p.base*growth)
	return max(wait, time.Millisecond)
}

func (p *pace) set(now time.Time, perSecond float64) {
	perSecond = min(perSecond, p.highest())
	switch {
	case perSecond == highestRate:
		p.limiter = nil
	case p.limiter == nil:
		p.limiter = rate.NewLimiter(rate.Limit(perSecond), p.burstAt(perSecond))
	default:
		p.limiter.SetLimitAt(now, rate.Limit(perSecond))
		p.limiter.SetBurstAt(now, p.burstAt(perSecond))
	}
}

func (p *pace) note(now time.Time, answered, refused int) {
	p.recent = append(p.recent, sample{now, answered, refused})
	p.recent = p.recent[slices.IndexFunc(p.recent, func(s sample) bool { return now.Sub(s.at) < time.Second }):]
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
	many := refusals >= 3 && 4*refused >= answered
	if now.Sub(p.metAt) >= rateMemory {
		p.level = 0
	}
	if !many && !demandsPause && (!namesLimit || 10*answered < 9*p.level) {
		return
	}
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
	p.set(now, p.base)
	if p.limiter != nil {
		// The provider has nothing saved up for us either.
		p.limiter.AllowN(now, int(p.limiter.TokensAt(now)))
	}
}
