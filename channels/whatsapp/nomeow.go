//go:build !whatsapp

package whatsapp

import "log/slog"

func newLink(string, string, *slog.Logger) link { return nil }
