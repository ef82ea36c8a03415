package events

import "testing"

// FuzzBookmark shows that each bookmark has one text, and that no other text is taken for it.
func FuzzBookmark(f *testing.F) {
	sound := Bookmark{log: logMark{1}, at: Position{Page: 7, Stamp: -1}, unread: 3}.String()
	for _, seed := range []string{"", "now", "17", sound, sound[1:], sound + "AAAA", sound + "=", sound[:8] + "\n" + sound[8:]} {
		f.Add(seed, uint64(7), int64(-1), uint16(3))
	}
	f.Fuzz(func(t *testing.T, text string, page uint64, stamp int64, unread uint16) {
		if parsed, ok := ParseBookmark(text); ok && (parsed.String() != text || len(text) != len(sound)) {
			t.Fatalf("%q was taken for %s", text, parsed)
		}
		made := Bookmark{log: logMark{byte(page)}, at: Position{Page: page, Stamp: stamp}, unread: unread}
		if parsed, ok := ParseBookmark(made.String()); !ok || parsed != made {
			t.Fatalf("%#v came back as %#v", made, parsed)
		}
	})
}
