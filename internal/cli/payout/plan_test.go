package payout

import (
	"bytes"
	"context"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/erc20"
)

var payday = time.Date(2026, time.May, 29, 12, 0, 0, 0, time.UTC)

// ledger is a dispatcher whose operations are final at once, for outcomes that a chain gives only by chance.
type ledger struct {
	*testing.T
	mu         sync.Mutex
	operations map[string]client.Operation
	expired    bool
	// outcome changes an operation that has succeeded, or refuses it.
	outcome func(*client.Operation) error
	results string
}

func newLedger(t *testing.T) *ledger {
	return (&ledger{T: t, operations: map[string]client.Operation{}}).elsewhere()
}

// elsewhere starts a new results file, as a copy of the payout file does.
func (l *ledger) elsewhere() *ledger {
	l.results = filepath.Join(l.TempDir(), "results.csv")
	return l
}

func (l *ledger) shown(o client.Operation) client.Operation {
	if !l.expired {
		return o
	}
	return client.Operation{ID: o.ID, Nonce: o.Nonce, State: o.State, Final: true, Verdict: o.Verdict, FinalAt: o.FinalAt, Expired: true, Receipt: &client.Receipt{Hash: common.Hash{1}}}
}

func (l *ledger) Submit(_ context.Context, r client.SubmitRequest) (client.Operation, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if o, known := l.operations[r.ID]; known {
		if *o.To != *r.To || o.Value.Int().Cmp(r.Value.Int()) != 0 || !bytes.Equal(o.Data, r.Data) {
			return client.Operation{}, client.IntentMismatch
		}
		return l.shown(o), nil
	}
	o := client.Operation{
		ID: r.ID, To: r.To, Value: r.Value, Data: r.Data, Nonce: new(uint64(len(l.operations))), State: client.StateSucceeded, Final: true,
		Verdict: client.VerdictPaid, CreatedAt: payday, FinalAt: payday, Receipt: &client.Receipt{Hash: common.Hash{1}, Status: 1},
	}
	if payment, ok := erc20.DecodePayment(r.Data); ok {
		o.Receipt.Logs = []client.Log{transferLog(*r.To, client.Address(payment.Recipient), payment.Amount.Int64())}
	}
	if l.outcome != nil {
		if err := l.outcome(&o); err != nil {
			return client.Operation{}, err
		}
	}
	l.operations[r.ID] = o
	return o, nil
}

func transferLog(token, to client.Address, units int64) client.Log {
	topics := []common.Hash{erc20.TransferTopic, erc20.Word(common.Address(address("@S"))), erc20.Word(common.Address(to))}
	return client.Log{Address: token, Topics: topics, Data: common.BigToHash(big.NewInt(units)).Bytes()}
}

func (l *ledger) Get(_ context.Context, r client.GetRequest) (client.Operation, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if o, known := l.operations[r.ID]; known {
		return l.shown(o), nil
	}
	return client.Operation{}, client.NotFound
}

func (l *ledger) List(context.Context, client.ListRequest) (page client.Page, _ error) {
	for _, o := range l.operations {
		if !l.expired {
			page.Operations = append(page.Operations, o)
		}
	}
	return page, nil
}

func (l *ledger) Estimate(context.Context, client.EstimateRequest) (client.Estimate, error) {
	return client.Estimate{}, client.Unavailable
}

func (l *ledger) Status(context.Context) (client.Status, error) {
	return client.Status{ChainID: 1337, Address: address("@S")}, nil
}

func (l *ledger) pay(text, flags string) (Tally, error) {
	file, err := ReadFile(save(l, text), terms(l, flags))
	check(l, err)
	plan := &Plan{Sender: l, Status: client.Status{ChainID: 1337, Address: address("@S")}, ResultsPath: l.results}
	if err := plan.Load(l.Context(), file); err != nil {
		return Tally{}, err
	}
	err = plan.Run(l.Context(), client.SubmitRequest{}, false, Progress{Submitted: func() {}})
	return plan.Tally(), err
}

// expect takes the counts that are not 0, or after "!" the words of an error, before which nothing may be submitted.
func (l *ledger) expect(text, flags, want string) Tally {
	l.Helper()
	before := len(l.operations)
	t, err := l.pay(text, flags)
	if words, refused := strings.CutPrefix(want, "!"); refused {
		if expectError(l.T, err, words); len(l.operations) != before {
			l.Errorf("%d rows were submitted", len(l.operations)-before)
		}
		return t
	}
	var got []string
	for i, count := range []int{t.Paid, t.PaidEarlier, t.OtherAmount, t.UnderWay, t.Doubtful, t.Failed, t.Unsent} {
		if count > 0 {
			got = append(got, fmt.Sprint(count, " ", strings.Fields("paid earlier other open doubtful failed unsent")[i]))
		}
	}
	if err != nil || strings.Join(got, ", ") != want {
		l.Errorf("%q gave %q and %v, want %s", text, got, err, want)
	}
	return t
}

func (l *ledger) resultsText() string {
	text, err := os.ReadFile(l.results)
	check(l, err)
	return string(text)
}

func TestABatchRefusesItsCorrectionWhereverAndHoweverLate(t *testing.T) {
	const may = "batch=may unit=ether"
	for _, copied := range []bool{false, true} {
		for _, expired := range []bool{false, true} {
			t.Run(fmt.Sprint("copied ", copied, " expired ", expired), func(t *testing.T) {
				l := newLedger(t)
				again := func(text, flags, want string) Tally {
					t.Helper()
					if copied {
						l.elsewhere()
					}
					return l.expect(text, flags, want)
				}
				l.expect("@A,1\n@B,2\n@A,3\n@A,3", may, "4 paid")
				l.expired = expired
				if earlier := again("@A,3.0\n@A,3\n@B,2\n@A,1", may, "4 earlier").Earlier; !strings.Contains(earlier[0].Text, "2026-05-29") {
					t.Error(earlier)
				}
				again("@A,1\n@B,2.5\n@A,3\n@A,3", may, "!line 2…correction")
				again("@A,1\n@B,2\n@A,3\n@A,0.5", may, "!line 4…correction")
				again("@A,1\n@B,2", "batch=may erc20=@U", "!line 1…line 2…correction")
				if !copied || !expired {
					again("@A,1\n@C,2\n@A,3\n@A,3", may, "!line 2…2 ether…correction")
				}
				again("@A,3", may, "1 earlier")
				again("@A,0.5\n@A,1\n@B,2\n@A,3\n@A,3\n@C,1", may, "2 paid, 4 earlier")
				again("@A,1\n@B,2", "batch=june unit=ether", "2 paid")
			})
		}
	}
}

func TestAnEditedIDIsToldFromNextMonths(t *testing.T) {
	for _, c := range [][5]string{
		{"INV-17", "", "INV-18", "", "1 paid"}, {"1017", "", "1018", "", "1 paid"}, {"1", "may", "1", "june", "1 paid"},
		{"007", "", "7", "", "!gone"}, {"3-1", "may", "01-Mar", "may", "!gone"}, {"17", "", "17.00", "", "!gone"}, {"INV-17", "", "inv 17", "", "!gone"},
		{"a", "may", "a", "", "!gone"}, {"a", "may", "a", "May", "!gone"}, {"", "may", "", "May", "!gone"}, {"", "may", "a", "may", "!gone"}, {"a", "may", "", "may", "!gone"},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			l := newLedger(t)
			l.expect("id,to,amount\n"+c[0]+",@A,1ether", "batch="+c[1], "1 paid")
			l.expect("id,to,amount\n"+c[2]+",@A,1ether", "batch="+c[3], c[4])
		})
	}
}

func TestAnExpiredIDStillRefusesAnotherAmount(t *testing.T) {
	l := newLedger(t)
	l.expect("id,to,amount\na,@A,1", "erc20=@U", "1 paid")
	l.expired = true
	l.elsewhere().expect("id,to,amount\na,@A,2", "erc20=@U", "!line 2…another recipient, asset or amount")
	if outcomes := l.expect("id,to,amount\na,@A,1", "erc20=@U", "1 earlier").Outcomes; !strings.Contains(fmt.Sprint(outcomes), "took a fee") {
		t.Error(outcomes)
	}
}

func TestARowGoesByTheVerdict(t *testing.T) {
	taker := common.Hash{7}
	ended := func(state client.State, verdict client.Verdict) func(*client.Operation) {
		return func(o *client.Operation) {
			if o.State, o.Verdict, o.Receipt.Logs = state, verdict, nil; state == client.StateDisplaced && verdict != client.VerdictNever {
				o.Receipt, o.PaidBy = nil, &taker
			}
		}
	}
	logs := func(logs ...client.Log) func(*client.Operation) {
		return func(o *client.Operation) { o.Receipt.Logs = logs }
	}
	token, ann, bob := address("@U"), address("@A"), address("@B")
	for _, c := range []struct {
		change          func(*client.Operation)
		counts, written string
	}{
		{ended(client.StateDisplaced, client.VerdictPaid), "1 paid", taker.Hex()},
		{ended(client.StateDisplaced, client.VerdictOpen), "1 doubtful", "may have paid"},
		{ended(client.StateDisplaced, client.VerdictNever), "1 failed", "a,displaced"},
		{ended(client.StateNoTransfer, client.VerdictOpen), "1 doubtful", ",open,"},
		{ended(client.StateNoTransfer, client.VerdictNever), "1 failed", ",never,"},
		{ended(client.StateReverted, client.VerdictNever), "1 failed", "a,reverted"},
		{ended("new_state", "new_verdict"), "1 doubtful", "a,open"},
		{logs(), "1 doubtful", "a,no_transfer"},
		{logs(transferLog(token, bob, 1), transferLog(token, ann, 99)), "1 paid, 1 other", "got 0.000099 tokens for 0.0001 tokens"},
		{logs(transferLog(token, ann, 40), transferLog(token, ann, 60), transferLog(bob, ann, 5)), "1 paid", "a,paid,"},
	} {
		t.Run(c.written, func(t *testing.T) {
			l := newLedger(t)
			l.outcome = func(o *client.Operation) error { c.change(o); return nil }
			for _, counts := range []string{c.counts, strings.Replace(c.counts, "paid", "earlier", 1)} {
				if l.expect("id,to,amount\na,@A,100", "erc20=@U unit=base", counts); !strings.Contains(l.resultsText(), c.written) {
					t.Error(l.resultsText())
				}
			}
		})
	}
}

func TestRefusedRowsAreSafeToRunAgain(t *testing.T) {
	const text, may = "@A,1\n@A,2\n@B,3", "batch=may unit=wei"
	l := newLedger(t)
	l.outcome = func(*client.Operation) error { return client.Paused }
	l.expect(text, may, "!paused")
	if strings.Count(l.resultsText(), ",refused,") != 3 {
		t.Error(l.resultsText())
	}
	l.outcome = func(o *client.Operation) error {
		if o.Value.Int().Int64() == 1 {
			return client.InsufficientFunds
		}
		return nil
	}
	l.expect(text, may, "1 paid, 2 unsent")
	l.outcome = nil
	l.expect(text, may, "2 paid, 1 earlier")
}

func TestARowThatTheDispatcherLostIsNotSentAgain(t *testing.T) {
	const text = "id,to,amount\na,@A,1ether"
	l := newLedger(t)
	l.outcome = func(o *client.Operation) error {
		o.State, o.Final, o.Verdict = client.StateSent, false, client.VerdictOpen
		return nil
	}
	l.expect(text, "", "1 open")
	clear(l.operations)
	l.expect(text, "", "!line 2…nonce 0…lost it")
}

func TestADamagedResultsFileStopsThePayout(t *testing.T) {
	const text = "id,to,amount\na,@A,1ether"
	l := newLedger(t)
	l.expect(text, "", "1 paid")
	header, row, _ := strings.Cut(l.resultsText(), "\n")
	for damaged, words := range map[string]string{
		header + "\n" + strings.Replace(row, "paid", "done", 1): `!line 2: the state "done" is unknown`,
		row + header: "!line 1: is above the header", header + "\n" + row + row: "!line 3: its id is also on line 2", "": "!no header",
	} {
		check(t, os.WriteFile(l.results, []byte(damaged), 0o600))
		l.expect(text+"\nb,@B,1ether", "", words)
	}
}

// The results file is one that a run with --batch may wrote in format 1.
func TestAPayoutOfFormat1IsNotPaidAgain(t *testing.T) {
	const text = "to,amount\n@A,1ether\n@B,2ether"
	written, err := os.ReadFile("testdata/format1.results.csv")
	check(t, err)
	l := newLedger(t)
	check(t, os.WriteFile(l.results, written, 0o600))
	l.expect(text, "batch=june", "!line 2…line 3…gone")
	l.expect(text, "batch=may", "2 earlier")

	id, _, _ := strings.Cut(strings.Split(string(written), "\n")[1], ",")
	l.elsewhere().expect("id,to,amount\n"+id+",@A,1ether", "", "1 paid")
	l.elsewhere().expect(text, "batch=may", "1 paid, 1 earlier")
}

func TestAPayoutOfFormat1CalledEveryCoinEther(t *testing.T) {
	const text = "to,amount\n@A,1ether\n@B,2ether"
	written, err := os.ReadFile("testdata/format1.results.csv")
	check(t, err)
	l := newLedger(t)
	check(t, os.WriteFile(l.results, written, 0o600))
	l.expect(text, "batch=may coin=POL", "2 earlier")

	id, _, _ := strings.Cut(strings.Split(string(written), "\n")[1], ",")
	l.elsewhere().expect("id,to,amount\n"+id+",@A,1ether", "", "1 paid")
	l.elsewhere().expect(text, "batch=may coin=POL", "1 paid, 1 earlier")
}

func TestACopyWhoseIDWasRewrittenAndAResultsFilePayNothing(t *testing.T) {
	l := newLedger(t)
	l.expect("id,to,amount\nINV-1,@A,1ether\n007,@B,2ether", "", "2 paid")
	_, err := ReadFile(l.results, terms(t, ""))
	expectError(t, err, "is a results file")
	l.elsewhere().expect("id,to,amount\nINV-1,@A,1ether\n7,@B,2ether", "", `!"007"…put its id back`)
	l.elsewhere().expect("id,to,amount\nINV-1,@A,1ether\n7,@B,3ether", "", "1 paid, 1 earlier")
}

func TestAWaitingRowThatTheDispatcherLostIsNotSentAgain(t *testing.T) {
	const text = "id,to,amount\na,@A,1ether"
	l := newLedger(t)
	l.outcome = func(o *client.Operation) error {
		o.State, o.Final, o.Verdict, o.Nonce, o.Receipt = client.StateWaiting, false, client.VerdictOpen, nil, nil
		return nil
	}
	if tally := l.expect(text, "", "1 open"); tally.Waiting != 1 || tally.Sums[0].Owed().Cmp(big.NewInt(1e18)) != 0 {
		t.Error(tally.Waiting, tally.Sums[0].Owed())
	}
	clear(l.operations)
	l.expect(text, "", "!line 2…lost it")
}
