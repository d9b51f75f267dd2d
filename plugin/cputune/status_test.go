package main

import "testing"

func TestAFrameNeitherWrapsNorScrolls(t *testing.T) {
	got := frame("a line that is far too wide\nµs\nthree\nfour\nfive\n", 4, 18)
	if want := "\x1b[Ha line that is fa\x1b[K\nµs\x1b[K\n... 3 more lines\x1b[K\n\x1b[J"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
