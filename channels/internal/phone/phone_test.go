package phone_test

import (
	"testing"

	"github.com/calciforge/calciforge/channels/internal/phone"
)

func TestNumbersMatchHoweverTheyAreTyped(t *testing.T) {
	for _, typed := range []string{
		"+15555550001", " +1 (555) 555-0001 ", "1.555.555.0001", "001 555 555 0001", "tel:+1-555-555-0001",
		"\u202a+1\u00a0555\u2011555\u20130001\u202c", "+1 (0)555 555 0001",
	} {
		if got, err := phone.Normalize(typed); got != "+15555550001" {
			t.Errorf("%q gave %q, %v", typed, got, err)
		}
	}
}

func TestALocalNumberIsNotGuessedAt(t *testing.T) {
	for _, typed := range []string{"(555) 555-0001", "07700 900001", "+1 555 555 0001 x2", "+", "", "owner"} {
		if got, err := phone.Normalize(typed); err == nil {
			t.Errorf("%q gave %q", typed, got)
		}
	}
}
