package service

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dispatcher/dispatcher/storage"
)

// cursorOf writes a query's place among the operations with nonces, and after a dot its place among the others. Either may be absent.
func cursorOf(query storage.Query) (cursor string) {
	if query.Below != nil {
		cursor = strconv.FormatUint(*query.Below, 10)
	}
	if before := query.Before; before != nil {
		cursor += fmt.Sprintf(".%d.%s", before.CreatedAt.UnixMicro(), base64.RawURLEncoding.EncodeToString([]byte(before.ID)))
	}
	return cursor
}

// parseCursor undoes cursorOf, and reports whether it could.
func parseCursor(cursor string, query *storage.Query) bool {
	nonce, position, hasPosition := strings.Cut(cursor, ".")
	if nonce != "" {
		below, err := strconv.ParseUint(nonce, 10, 64)
		if err != nil {
			return false
		}
		query.Below = &below
	}
	if !hasPosition {
		return true
	}
	at, encodedID, _ := strings.Cut(position, ".")
	micros, timeErr := strconv.ParseUint(at, 10, 57) // which ends before the year 9999, as the store does
	id, idErr := base64.RawURLEncoding.DecodeString(encodedID)
	query.Before = &storage.Position{CreatedAt: time.UnixMicro(int64(micros)).UTC(), ID: string(id)}
	return timeErr == nil && idErr == nil && len(id) > 0 && utf8.Valid(id) && !bytes.ContainsRune(id, 0)
}
