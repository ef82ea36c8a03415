package mirror

import (
	"math/rand/v2"
	"net/url"
	"strconv"
)

// The mirror caches each successful reply under its URL, for up to ten minutes, and no header gets past that.
// So a read of something that changes uses a URL that nobody has used, and that means the same.

// maxLimit is the most rows that a page may have.
const maxLimit = 100

// setFreshly gives a parameter its value after three random ones. The mirror goes by the last.
// They are valid as a limit or a nonce, since it checks them all.
func setFreshly(query url.Values, name string, value int) url.Values {
	query.Del(name)
	for range 3 {
		query.Add(name, strconv.Itoa(1+rand.N(maxLimit)))
	}
	query.Add(name, strconv.Itoa(value))
	return query
}
