//go:build !whatsapp

package whatsapp

import (
	"testing"

	"github.com/calciforge/calciforge/channels/channeltest"
)

func TestABuildWithoutWhatsAppNamesTheTag(t *testing.T) {
	channeltest.Complains(t, New, table, "-tags goolm,whatsapp")
}
