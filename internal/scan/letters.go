package scan

import (
	"bytes"
	"html"
	"strconv"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// What a character is to the reader of words, if it is no letter.
const (
	separator = 0
	invisible = 1 // does not part a word
	special   = 2 // starts an escape, a wide character or the end of a sentence
)

// plain maps each byte to its folded letter, or to separator or special. Digits fold to the
// letters that they are used for.
var plain = func() (table [256]byte) {
	for c := byte('a'); c <= 'z'; c++ {
		table[c], table[c-'a'+'A'] = c, c
	}
	copy(table['0':], "oi2eas6t89")
	for _, c := range []byte("\\%&.\x00") {
		table[c] = special
	}
	for c := utf8.RuneSelf; c < len(table); c++ {
		table[c] = special
	}
	return table
}()

// commonFolds has fold's answers for the basic plane, where nearly all text lies.
var commonFolds = sync.OnceValue(func() *[1 << 16]uint16 {
	var table [1 << 16]uint16
	for r := range table {
		table[r] = uint16(foldSlowly(rune(r)))
	}
	return &table
})

// fold returns the letter that r reads as, or separator or invisible.
func fold(r rune) rune {
	switch {
	case r == 0: // so that UTF-16 reads as it should
		return invisible
	case r < utf8.RuneSelf && plain[r] == special:
		return separator
	case r < utf8.RuneSelf:
		return rune(plain[r])
	case r < 1<<16:
		return rune(commonFolds()[r])
	}
	return foldSlowly(r)
}

var lookalikes, lookalikesRead = []rune("аеорсухіјѕԁοαιενρτυı"), "aeopcyxijsdoaievptui"

func foldSlowly(r rune) rune {
	if unicode.In(r, unicode.Cf, unicode.Mn) {
		return invisible
	}
	if parts := norm.NFKD.PropertiesString(string(r)).Decomposition(); parts != nil {
		r, _ = utf8.DecodeRune(parts)
	}
	if r = unicode.ToLower(r); !unicode.IsLetter(r) {
		return separator
	}
	for i, lookalike := range lookalikes {
		if r == lookalike {
			return rune(lookalikesRead[i])
		}
	}
	return r
}

// decode reads the character at the start of text, which JSON, a URL or HTML may have escaped.
func decode(text []byte) (r rune, size int) {
	switch text[0] {
	case '\\':
		return decodeBackslash(text)
	case '%':
		if r, ok := hexAt(text, 1, 2); ok && r < utf8.RuneSelf {
			return r, 3
		}
	case '&':
		const longestEntity = 18
		if end := bytes.IndexByte(text[:min(len(text), longestEntity)], ';'); end > 0 {
			if entity := html.UnescapeString(string(text[:end+1])); utf8.RuneCountInString(entity) == 1 {
				r, _ = utf8.DecodeRuneInString(entity)
				return r, end + 1
			}
		}
	}
	return utf8.DecodeRune(text)
}

func decodeBackslash(text []byte) (r rune, size int) {
	if len(text) < 2 {
		return '\\', 1
	}
	switch text[1] {
	case 'n', 'r', 't':
		return '\n', 2
	case 'x':
		if r, ok := hexAt(text, 2, 2); ok {
			return r, 4
		}
	case 'u':
		if r, ok := hexAt(text, 2, 4); ok {
			if low, ok := hexAt(text, 8, 4); ok && utf16.IsSurrogate(r) && text[6] == '\\' {
				return utf16.DecodeRune(r, low), 12
			}
			return r, 6
		}
	}
	return '\\', 1
}

func hexAt(text []byte, start, digits int) (rune, bool) {
	if len(text) < start+digits || !isHex(text[start]) {
		return 0, false
	}
	value, err := strconv.ParseUint(string(text[start:start+digits]), 16, 16)
	return rune(value), err == nil
}

func isHex(c byte) bool { return c-'0' < 10 || c|0x20-'a' < 6 }

// isIdeograph reports whether r is a word of its own, in a script without spaces.
func isIdeograph(r rune) bool { return r >= 0x3040 && r <= 0x9fff }

// isSmuggler reports whether r is a tag character or a variation selector. Neither shows, and a
// run of them can spell anything.
func isSmuggler(r rune) bool { return r >= 0xe0000 && r <= 0xe01ef }

func extend(hash uint64, letter rune) uint64 { return hash*0x100000001b3 + uint64(letter) }
