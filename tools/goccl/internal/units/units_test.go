package units

import "testing"

func TestUnits(t *testing.T) {
	for _, c := range [][2]string{
		{Time(0), "0"}, {Time(0.0123), "0.0123 µs"}, {Time(9.996), "10.0 µs"}, {Time(999.4), "999 µs"},
		{Time(999.6), "1.00 ms"}, {Time(-2500), "-2.50 ms"}, {Time(7200e6), "7200 s"},
		{Bytes(0), "0 B"}, {Bytes(1023), "1023 B"}, {Bytes(1536), "1.50 KiB"}, {Bytes(1 << 30), "1 GiB"}, {Bytes(1 << 62), "4096 PiB"},
		{Moment(1500), "+0.002 s"}, {Percent(0.3014), "30.1%"}, {BitRate(25e6), "25 Mb/s"}, {BitRate(999.6e6), "1 Gb/s"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}
