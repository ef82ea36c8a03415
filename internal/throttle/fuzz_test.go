package throttle

import (
	"net/http"
	"net/netip"
	"testing"
)

// FuzzForwardedFor shows that nothing which a client writes changes the address that it is counted under.
func FuzzForwardedFor(f *testing.F) {
	f.Add("192.0.2.9, 10.0.0.1", []byte{192, 0, 2, 1})
	f.Add("[2001:db8::1%eth0]:80,,", netip.MustParseAddr("2001:db8::7").AsSlice())
	f.Add("unknown", netip.MustParseAddr("::ffff:192.0.2.1").AsSlice())
	proxies := Proxies{netip.MustParsePrefix("10.0.0.0/8")}
	f.Fuzz(func(t *testing.T, claimed string, octets []byte) {
		seen := func(peer string, headers ...string) netip.Prefix {
			return proxies.Client(&http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": headers}})
		}
		if got := seen("10.0.0.1:1", claimed); !got.IsValid() || got != got.Masked() {
			t.Fatalf("the client is %s", got)
		}
		address, ok := netip.AddrFromSlice(octets)
		if !ok || proxies[0].Contains(address.Unmap()) {
			return
		}
		want := netip.PrefixFrom(address, 64).Masked()
		if address.Unmap().Is4() {
			want = netip.PrefixFrom(address.Unmap(), 32)
		}
		withPort := netip.AddrPortFrom(address, 1).String()
		for i, got := range []netip.Prefix{
			seen(withPort, claimed), seen("10.0.0.1:1", claimed+", "+address.String()), seen("10.0.0.1:1", claimed, withPort, "10.0.0.2"),
		} {
			if got != want {
				t.Fatalf("in case %d the client is %s, want %s", i, got, want)
			}
		}
	})
}
