package calldata

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	comment    = regexp.MustCompile(`//[^\n]*|(?s:/\*.*?\*/)`)
	token      = regexp.MustCompile(`[A-Za-z0-9_$]+|[^\s\x{A0}]`)
	identifier = regexp.MustCompile(`^[A-Za-z_$][A-Za-z0-9_$]*$`)
	// qualifiers may follow a type in source code, and are no part of the selector.
	qualifiers = []string{"calldata", "memory", "payable"}
)

// Parse reads a function's signature, bare or as source code declares it: names, comments, modifiers and results are ignored.
func Parse(text string) (Signature, error) {
	if len(text) > maxSignatureBytes {
		return Signature{}, fmt.Errorf("%d bytes, limit %d", len(text), maxSignatureBytes)
	}
	p := parser{token.FindAllString(comment.ReplaceAllString(text, " "), -1)}
	declared := p.accept("function")
	name := p.next()
	if !identifier.MatchString(name) || !p.accept("(") {
		return Signature{}, errors.New(`expected a function's name and its parameters, as in "deposit(uint256)"`)
	}
	if name == "constructor" || (!declared && (name == "receive" || name == "fallback") && p.peek() == ")") {
		return Signature{}, fmt.Errorf("a contract's %s has no selector, and cannot be called by name", name)
	}
	parameters, err := p.list(0)
	if err != nil {
		return Signature{}, err
	}
	return Signature{name, parameters}, p.skipModifiers()
}

type parser struct{ tokens []string }

// peek returns "" at the end.
func (p *parser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *parser) next() string {
	next := p.peek()
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return next
}

func (p *parser) accept(wanted string) bool {
	return p.peek() == wanted && p.next() == wanted
}

func (p *parser) expected(wanted string) error {
	if p.peek() == "" {
		return fmt.Errorf("expected %s, and the signature ends", wanted)
	}
	return fmt.Errorf("expected %s, and found %.64q", wanted, p.peek())
}

// list reads parameters up to and with the closing bracket.
func (p *parser) list(depth int) (parameters []parameter, err error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	for !p.accept(")") {
		if len(parameters) > 0 && !p.accept(",") {
			return nil, p.expected("a comma or a closing bracket")
		}
		next, err := p.parameter(depth)
		if err != nil {
			return nil, err
		}
		parameters = append(parameters, next)
	}
	return parameters, nil
}

func (p *parser) parameter(depth int) (parameter, error) {
	read, err := p.baseType(depth)
	if err != nil {
		return read, err
	}
	p.accept("payable")
	if read, err = p.dimensions(read); err != nil {
		return read, err
	}
	for slices.Contains(qualifiers, p.peek()) {
		p.next()
	}
	// A type in a name's place is a forgotten comma, which would change the selector.
	if identifier.MatchString(p.peek()) && !singleName.MatchString(p.peek()) {
		read.name = p.next()
	}
	return read, nil
}

func (p *parser) baseType(depth int) (parameter, error) {
	named := p.accept("tuple") // as ethers writes it
	switch {
	case p.accept("("):
		fields, err := p.list(depth + 1)
		if err != nil {
			return parameter{}, err
		}
		return compose(tuple, 0, fields...)
	case named:
		return parameter{}, p.expected("the tuple's fields in brackets")
	case !identifier.MatchString(p.peek()):
		return parameter{}, p.expected("a type")
	}
	return singleOf(p.next())
}

func (p *parser) dimensions(element parameter) (_ parameter, err error) {
	for err == nil && p.accept("[") {
		if p.accept("]") {
			element, err = compose(openArray, 0, element)
			continue
		}
		const maxLength = maxEncodedBytes / wordBytes
		length, bad := strconv.Atoi(p.peek())
		if bad != nil || strings.HasPrefix(p.peek(), "0") || length > maxLength {
			return element, p.expected(fmt.Sprintf("an array's length from 1 to %d", maxLength))
		}
		p.next()
		if !p.accept("]") {
			return element, p.expected(`"]"`)
		}
		element, err = compose(fixedArray, length, element)
	}
	return element, err
}

// skipModifiers passes over words and what they have in brackets, as in "external onlyRole(ADMIN) returns (bool);".
// Anything else means that the parameters were closed too early.
func (p *parser) skipModifiers() error {
	open := 0
	for ; p.peek() != ""; p.next() {
		switch next := p.peek(); {
		case next == "(":
			open++
		case next == ")" && open > 0:
			open--
		case open > 0 || identifier.MatchString(next):
		case (next == ";" || next == "{") && len(p.tokens) == 1:
		default:
			return p.expected("the end of the signature")
		}
	}
	if open > 0 {
		return p.expected("a closing bracket")
	}
	return nil
}
