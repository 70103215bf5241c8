package main

import (
	"os"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestTheCommittedHeaderIsCurrent(t *testing.T) {
	committed, err := os.ReadFile(headerPath)
	expect.NoError(t, err)

	generated, err := generate()

	expect.NoError(t, err)
	if generated != string(committed) {
		t.Errorf("run \"go generate ./libshmetrics/generate\", which gives:\n%s", generated)
	}
}
