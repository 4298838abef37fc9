package markup

import "strings"

// Render turns Markdown into the messages that carry it. The same input always gives the same
// parts, and none is blank, so blank Markdown gives none.
func Render(markdown string, target Target) []Part {
	if isBlank(markdown) {
		return nil
	}
	if target.Format == Verbatim {
		if target.fits(markdown) {
			return []Part{{Text: markdown, Plain: markdown}}
		}
		return split(findFences(markdown), verbatim, verbatim, target)
	}
	source := strings.ToValidUTF8(strings.ReplaceAll(markdown, "\r\n", "\n"), "\uFFFD")
	return split(layOut(source, target), dialects[target.Format], dialects[Plain], target)
}

// Shorten cuts plain text to a length, at a word if it can, and marks the cut.
func Shorten(text string, limit int) string {
	parts := Render(text, Target{MaxLength: limit - 1})
	if len(parts) < 2 {
		return text
	}
	return parts[0].Plain + "…"
}

func (t Target) fits(text string) bool {
	return t.MaxLength <= 0 || len(text) <= t.MaxLength || Length(text) <= t.MaxLength
}

// Length counts text in UTF-16 code units, as chat services do.
func Length(text string) (units int) {
	for _, r := range text {
		units++
		if r > 0xFFFF {
			units++
		}
	}
	return units
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
