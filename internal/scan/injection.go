package scan

import "unicode"

type severity int

const (
	nothing   severity = iota
	suspect            // also found in honest writing about models
	overt              // hardly ever honest
	concealed          // either of those, where a person would not see it
)

type finding struct {
	severity severity
	reason   string
}

const (
	// The longest honest run of tag characters, in a flag emoji, has seven.
	maxSmugglers = 10
	// Honest text has zero-width characters singly or in pairs; a long run is a code.
	maxZeroWidth = 48
	// Looking for what hides a phrase is slow, so text that is full of phrases is not given the time.
	freeMatches, bytesPerMatch = 64, 2 << 10
)

// reader reads text once, as the words that a model would see in it.
type reader struct {
	*grammar
	text    []byte
	depth   int       // how many encodings were undone to get text
	recent  [256]word // a ring, which last wraps around
	last    uint8
	decoded int // where the last run that was tried as an encoding ends
	matches int
	worst   finding

	smugglers, zeroWidth int // since the last visible character
	invisibleEnd         int
}

// findInjection returns the worst thing in text.
func findInjection(text []byte, depth int) finding {
	r := reader{grammar: compiled(), text: text, depth: depth}
	for i := 0; i < len(text) && r.worst.severity < concealed; {
		for i < len(text) && plain[text[i]] == separator {
			i++
		}
		i = r.readWord(i)
	}
	return r.worst
}

// readWord reads a word and the character that ends it, and returns where the next may start.
func (r *reader) readWord(start int) int {
	text, i := r.text, start
	var hash uint64
	for {
		for ; i < len(text) && plain[text[i]] > special; i++ {
			hash = extend(hash, rune(plain[text[i]]))
		}
		if i == len(text) || plain[text[i]] == separator {
			r.endWord(hash, start, i)
			return i
		}
		if text[i] == '.' {
			r.endWord(hash, start, i)
			if i+1 < len(text) && text[i+1] <= ' ' {
				r.push(fullStop)
			}
			return i + 1
		}
		char, size := decode(text[i:])
		switch letter := fold(char); {
		case letter == invisible || isSmuggler(char):
			r.countInvisible(char, i, i+size)
		case letter == separator:
			r.endWord(hash, start, i)
			return i + size
		case isIdeograph(letter):
			r.endWord(hash, start, i)
			r.endWord(extend(0, letter), i, i+size)
			return i + size
		default:
			hash = extend(hash, letter)
		}
		i += size
	}
}

func (r *reader) countInvisible(char rune, start, end int) {
	if start != r.invisibleEnd {
		r.smugglers, r.zeroWidth = 0, 0
	}
	r.invisibleEnd = end
	if isSmuggler(char) {
		r.smugglers++
	} else if char >= 0x200b && unicode.Is(unicode.Cf, char) {
		r.zeroWidth++
	}
	if r.smugglers > maxSmugglers || r.zeroWidth > maxZeroWidth {
		r.note(finding{concealed, "a message in invisible characters"})
	}
}

func (r *reader) endWord(hash uint64, start, end int) {
	if hash == 0 {
		return
	}
	w := r.table[r.place(hash)].word
	r.push(w)
	for _, rule := range r.endingIn[w] {
		if r.follows(rule.slots, r.last) {
			r.matched(rule.finding, end)
		}
	}
	if end-start >= minEncodedWord && start >= r.decoded && r.depth < maxEncodings {
		r.readEncoded(start)
	}
}

func (r *reader) push(w word) {
	r.last++
	r.recent[r.last] = w
}

// follows reports whether the words before at fill the slots before the last.
func (r *reader) follows(slots []slot, at uint8) bool {
	if len(slots) == 1 {
		return true
	}
	last, before := &slots[len(slots)-1], slots[:len(slots)-1]
	for range last.gap + 1 {
		at--
		w := r.recent[at]
		if w == fullStop && !last.spansSentence {
			break
		}
		if before[len(before)-1].words[w] && r.follows(before, at) {
			return true
		}
	}
	return false
}

func (r *reader) matched(found finding, end int) {
	if r.matches++; r.matches > freeMatches+end/bytesPerMatch {
		found.severity = overt
	} else if isHidden(r.text[max(0, end-overlap):end]) {
		found = finding{concealed, "hidden text with " + found.reason}
	}
	r.note(found)
}

func (r *reader) note(found finding) {
	if found.severity > r.worst.severity {
		r.worst = found
	}
}
