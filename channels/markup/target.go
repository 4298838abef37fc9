// Package markup renders Markdown for a chat service and splits it to the service's limit.
package markup

// Format is a service's markup language.
type Format int

// The formats.
const (
	Verbatim     Format = iota // the Markdown as it was written
	Plain                      // no markup at all
	TelegramHTML               // the Bot API's HTML subset
	MatrixHTML                 // a formatted_body
	Discord                    // Discord's own Markdown
	Styled                     // for services that take styles apart from the text: see Runs
)

// Target declares how a channel takes text.
type Target struct {
	Format Format
	// MaxLength is the longest message in UTF-16 code units, markup included, or 0 for no limit.
	MaxLength int
}

// Part is one message of a rendered text.
type Part struct {
	Text  string // in the target's format
	Plain string // the same words without markup, also within the limit
}
