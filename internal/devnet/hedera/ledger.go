package hedera

import (
	"crypto/ed25519"
	"encoding/binary"
	"math"
	"sort"
	"strconv"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/holiman/uint256"
)

// latest is the timestamp at which consensus reads.
const latest = math.MaxInt64

// history is a value over consensus time. It lets the mirror read the past with no copy of the state.
type history[T any] []version[T]

type version[T any] struct {
	since int64
	value T
}

func (h *history[T]) set(at int64, value T) {
	if last := len(*h) - 1; last >= 0 && (*h)[last].since == at {
		(*h)[last].value = value
		return
	}
	*h = append(*h, version[T]{at, value})
}

// version is the one in force at that time, or the zero one.
func (h history[T]) version(at int64) version[T] {
	after := sort.Search(len(h), func(i int) bool { return h[i].since > at })
	if after == 0 {
		return version[T]{}
	}
	return h[after-1]
}

func (h history[T]) at(at int64) T { return h.version(at).value }

type holdings struct {
	balance int64
	nonce   uint64
}

// publicKey has one of its fields set, or none for a hollow account.
type publicKey struct {
	ed25519 ed25519.PublicKey
	ecdsa   []byte
}

// entity is an account, a contract, or the native token, which the EVM sees as a contract.
type entity struct {
	number              int64
	address             common.Address
	created             int64
	holdings            history[holdings]
	key                 publicKey
	keySince            int64
	receiverSigRequired bool
	// contract is nil for an account.
	contract *contract
}

type contract struct {
	since          int64
	code, initCode []byte
	codeHash       common.Hash
	storage        map[common.Hash]history[common.Hash]
}

func (e *entity) id() string { return entityID(e.number) }

func (e *entity) balance() int64 { return e.holdings.at(latest).balance }

func (e *entity) credit(at, tinybar int64) {
	now := e.holdings.at(latest)
	now.balance += tinybar
	e.holdings.set(at, now)
}

func (e *entity) isContract(at int64) bool {
	return e != nil && e.contract != nil && e.contract.since <= at
}

func entityID(number int64) string { return "0.0." + strconv.FormatInt(number, 10) }

// longZero is an entity's number as an address.
func longZero(number int64) (address common.Address) {
	binary.BigEndian.PutUint64(address[12:], uint64(number))
	return address
}

// isLongZero is true of an address that can only stand for a number, and so cannot be given to a new account.
func isLongZero(address common.Address) bool { return [12]byte(address[:12]) == [12]byte{} }

type ledger struct {
	// entities are in order of number.
	entities []*entity
	byNumber map[int64]*entity
	// byAddress holds each entity under its EVM address and its long-zero one.
	byAddress map[common.Address]*entity
}

func newLedger() *ledger {
	return &ledger{byNumber: map[int64]*entity{}, byAddress: map[common.Address]*entity{}}
}

func (l *ledger) addNumbered(number, at int64) *entity {
	e := &entity{number: number, address: longZero(number), created: at}
	l.entities = append(l.entities, e)
	l.byNumber[number], l.byAddress[e.address] = e, e
	return e
}

// ensure returns the address's entity, which is a new hollow account if there was none.
func (l *ledger) ensure(address common.Address, at int64) *entity {
	if e := l.byAddress[address]; e != nil {
		return e
	}
	e := l.addNumbered(l.entities[len(l.entities)-1].number+1, at)
	e.address, l.byAddress[address] = address, e
	return e
}

// find returns nil if the address had no entity at that time.
func (l *ledger) find(address common.Address, at int64) *entity {
	if e := l.byAddress[address]; e != nil && e.created <= at {
		return e
	}
	return nil
}

// canonical turns a long-zero address into the one that the EVM knows the entity by.
func (l *ledger) canonical(address common.Address, at int64) common.Address {
	if e := l.find(address, at); e != nil {
		return e.address
	}
	return address
}

// snapshot is the ledger at one time, as go-ethereum's state.Reader.
type snapshot struct {
	ledger *ledger
	at     int64
}

// entity hides long-zero aliases, under which the EVM would count one balance twice.
func (s snapshot) entity(address common.Address) *entity {
	if e := s.ledger.find(address, s.at); e != nil && e.address == address {
		return e
	}
	return nil
}

func (s snapshot) Account(address common.Address) (*types.StateAccount, error) {
	e := s.entity(address)
	if e == nil {
		return nil, nil
	}
	held, account := e.holdings.at(s.at), types.NewEmptyStateAccount()
	account.Nonce, account.Balance = held.nonce, uint256.NewInt(uint64(held.balance))
	if e.isContract(s.at) {
		account.CodeHash = e.contract.codeHash[:]
	}
	return account, nil
}

func (s snapshot) Storage(address common.Address, slot common.Hash) (common.Hash, error) {
	if e := s.entity(address); e.isContract(s.at) {
		return e.contract.storage[slot].at(s.at), nil
	}
	return common.Hash{}, nil
}

func (s snapshot) Code(address common.Address, _ common.Hash) []byte {
	if e := s.entity(address); e.isContract(s.at) {
		return e.contract.code
	}
	return nil
}

func (s snapshot) CodeSize(address common.Address, hash common.Hash) int {
	return len(s.Code(address, hash))
}

func (s snapshot) Has(address common.Address, hash common.Hash) bool {
	return s.CodeSize(address, hash) > 0
}
