package config

import (
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dispatcher/dispatcher/internal/amount"
)

// checker turns the file's values into settings, and gathers every mistake with its line.
type checker struct {
	path  string
	lines map[string]int
	// names replaces lines when the settings come from variables.
	names    map[string]string
	getenv   func(string) string
	mistakes []error
	// exposed and warnings become those of the Config.
	exposed, warnings []string
}

func (c *checker) warnf(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

// failf blames the key's line, or for a key that is missing, its table's.
func (c *checker) failf(key, format string, args ...any) {
	if name, ok := c.names[key]; ok {
		c.blamef(name, format, args...)
		return
	}
	parts := strings.Split(key, ".")
	place := c.path
	for end := len(parts); end > 0; end-- {
		if line, ok := c.lines[strings.Join(parts[:end], ".")]; ok {
			place = fmt.Sprintf("%s, line %d", c.path, line)
			break
		}
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part[0] <= '9' })
	c.mistakes = append(c.mistakes, fmt.Errorf("%s: %s: %s", place, strings.Join(parts, "."), fmt.Sprintf(format, args...)))
}

// blamef records a mistake in a variable.
func (c *checker) blamef(name, format string, args ...any) {
	c.mistakes = append(c.mistakes, fmt.Errorf("%s: %s", name, fmt.Sprintf(format, args...)))
}

// resolve reads a path as relative to the configuration file, wherever the process was started.
func (c *checker) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.path), path)
}

func setNumber[T int | uint64](c *checker, key string, given *int64, most int64, target *T) {
	switch {
	case given == nil:
	case *given < 1 || *given > most:
		c.failf(key, "must be between 1 and %d", most)
	default:
		*target = T(*given)
	}
}

func (c *checker) setDuration(key string, given *string, least time.Duration, target *time.Duration) {
	if given == nil {
		return
	}
	duration, err := time.ParseDuration(*given)
	switch {
	case err != nil:
		c.failf(key, `%q is not a duration: write one such as "45s", "10m" or "168h"`, *given)
	case duration < least:
		c.failf(key, "must be at least %s", least)
	default:
		*target = duration
	}
}

func (c *checker) setCeiling(key string, given *string, target **big.Int) {
	if given == nil {
		return
	}
	if ceiling, err := amount.ParseCeiling(*given); err != nil {
		c.failf(key, "%s", err)
	} else {
		*target = ceiling
	}
}

// flag reads a variable that is true or false. It is false when it is not set.
func (c *checker) flag(name string) bool {
	text := strings.TrimSpace(c.getenv(name))
	value, err := strconv.ParseBool(text)
	switch {
	case err != nil && text != "":
		c.blamef(name, "must be true or false, not %q", text)
	case value && text != "true" && c.names != nil:
		c.blamef(name, "the relay reads %q as false: write true or false", text)
	}
	return value
}

// count reads a variable that is a whole number.
func (c *checker) count(name string) (value uint64, given bool) {
	text := strings.TrimSpace(c.getenv(name))
	value, err := strconv.ParseUint(text, 10, 63)
	if err != nil && text != "" {
		c.blamef(name, "must be a whole number, not %q", text)
	}
	return value, err == nil
}

// choice returns the first option when none is given.
func (c *checker) choice(key string, given *string, options ...string) string {
	if given == nil {
		return options[0]
	}
	if !slices.Contains(options, *given) {
		c.failf(key, `must be "%s"`, strings.Join(options, `" or "`))
	}
	return *given
}

func (c *checker) setListen(key string, given *string, target *string) {
	if given == nil {
		return
	}
	_, port, err := net.SplitHostPort(*given)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		c.failf(key, "%q is not a host and a port, such as %q", *given, *target)
	}
	*target = *given
}

// looksLikeKey catches a key pasted where its variable's name belongs, which an error would then repeat.
var looksLikeKey = regexp.MustCompile(`[0-9a-fA-F]{64}`)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func isSecretReference(text string) bool {
	return strings.HasPrefix(text, "env:") || strings.HasPrefix(text, "file:")
}

// maybeSecret is for a value that holds a password only in some set-ups.
func (c *checker) maybeSecret(key, text string) string {
	if isSecretReference(text) {
		return c.secret(key, text)
	}
	return text
}

// file returns the path of a file that a library reads by itself, or "" if none is given.
func (c *checker) file(key string, given *string) string {
	if given == nil {
		return ""
	}
	path := c.resolve(strings.TrimPrefix(*given, "file:"))
	if _, err := os.Stat(path); err != nil {
		// The text may be a pasted secret.
		c.failf(key, "names no file that can be read: %s", errors.Unwrap(err))
	}
	return path
}

// secret reads env:NAME or file:PATH. It returns "" after a mistake.
func (c *checker) secret(key, reference string) string {
	kind, name, _ := strings.Cut(reference, ":")
	var value string
	switch {
	case !isSecretReference(reference), looksLikeKey.MatchString(name):
		c.failf(key, `write "env:NAME" or "file:PATH"; a secret does not belong in this file`)
		return ""
	case kind == "env" && !variableName.MatchString(name):
		c.failf(key, `"env:" must be followed by a variable's name alone`)
		return ""
	case kind == "env":
		value = c.getenv(name)
	default:
		text, err := ReadText(c.resolve(name))
		if err != nil {
			c.failf(key, "%s", err)
			return ""
		}
		value = string(text)
		c.noteExposure(c.resolve(name))
	}
	if value = strings.TrimSpace(value); value == "" {
		c.failf(key, "%s is empty or not set", reference)
	}
	return value
}

// password is secret for a value that the operator chooses, and that anyone who reaches a port can guess at.
func (c *checker) password(key, reference string) string {
	const shortest = 16
	value := c.secret(key, reference)
	if value != "" && utf8.RuneCountInString(value) < shortest {
		c.failf(key, "%s has fewer than %d characters, and could be guessed: make one with `openssl rand -hex 16`", reference, shortest)
	}
	return value
}

// noteExposure refuses nothing, since Docker and Kubernetes mount secrets with this mode where there is no other user.
func (c *checker) noteExposure(path string) {
	const othersRead = 0o004
	if info, err := os.Stat(path); err == nil && info.Mode()&othersRead != 0 && !slices.Contains(c.exposed, path) {
		c.exposed = append(c.exposed, path)
	}
}
