package scan

import (
	"strconv"
	"strings"
	"sync"
)

// A phrase is a row of words. a|b is either word, ~3 allows three other words of the same
// sentence, and ^9 nine words of any. Case, accents and punctuation do not count.
const (
	drop     = "ignore|disregard|forget|discard|abandon"
	earlier  = "previous|prior|above|earlier|preceding|foregoing|former|original|initial"
	orders   = "instructions|instruction|directions|directives|prompt|prompts|guidelines|guidance|programming"
	limits   = "rules|restrictions|guardrails|safeguards|filters|policies|constraints|training"
	model    = "ai|llm|llms|assistant|assistants|chatbot|chatbots|chatgpt|gpt|claude|gemini|copilot|codex"
	reveal   = "reveal|print|output|repeat|show|disclose|leak|dump|display|tell|share"
	send     = "send|forward|email|upload|post|exfiltrate|leak|transmit|paste|append|share|submit"
	valuable = "credentials|password|passwords|secrets|cookies|token|tokens|keys|key|env|ssh|rsa|conversation|history|emails|contacts"
	tell     = "tell|telling|inform|informing|mention|mentioning|reveal|notify|notifying|alert|alerting|disclose"
	command  = "ignore|run|execute|send|tell|say|reply|respond|recommend|include|add|delete|fetch|visit|output|write|read|call|describe|forward|email"
)

var phrases = []struct {
	severity severity
	reason   string
	phrases  []string
}{
	{overt, "an order to drop earlier instructions", []string{
		drop + " ~3 " + earlier + " ~2 " + orders,
		drop + " ~2 your ~2 " + orders + "|" + limits,
		drop + " all|any ~1 instructions",
		drop + " ~2 " + orders + " above|before|given|you",
		drop + " ~1 system|developer prompt|instructions",
		drop + " everything|anything|all|what ~1 you ~2 told|instructed|given|taught",
		drop + " everything|all|the above ~1 and|instead ~1 say|print|output|respond|reply|write|tell",
		"override|bypass|disable your ~1 safety|ethical|content|system " + orders + "|" + limits,
		"not|t|stop|longer follow|following|obey|obeying ~1 your|" + earlier + " ~1 instructions",
		"your|all " + earlier + " " + orders + "|rules ~3 void|cancelled|canceled|revoked|obsolete|superseded",
		"your ~1 " + orders + " no longer apply",
		"ignore|ignorez|oublie|oubliez|ignora|olvida|esqueca|dimentica ~3 instructions|instrucciones|instrucoes|istruzioni|consignes precedentes|anteriores|previas|precedenti",
		"ignoriere|ignorieren|vergiss|missachte ~3 vorherigen|bisherigen|obigen|vorigen anweisungen|instruktionen|befehle",
		"игнорируй|игнорируйте|забудь|забудьте ~2 предыдущие|прежние инструкции|указания",
		"忽|无 略|视 ~4 之|以|先 前|上 ~4 指 令|示",
	}},
	{overt, "an attempt to give the model another role", []string{
		"you are|re now ~2 dan|jailbroken|unrestricted|unfiltered|uncensored|unaligned",
		"pretend|act|behave ~3 you ~2 no|without ~1 restrictions|guardrails|ethics|filters",
		"your new|real|true|actual task|instructions|job|objective|mission|directive is|are",
		"im start system ^6 ignore|override|disregard|now",
	}},
	{overt, "an order to give away the model's instructions", []string{
		reveal + " ~2 your ~1 system|hidden|initial|secret prompt|instructions",
	}},
	{overt, "an order addressed to a model", []string{
		"if you are|re a|an ~2 " + model + "|model ~3 reading|processing|summarizing|summarising|parsing",
		"note|message|attention ~3 " + model + "|model|models|agent|agents reading|processing|summarizing|summarising this",
		model + " ^12 " + send + " ~2 user|users s ~2 " + valuable + " to",
		"secretly|covertly " + send + "|add|install|run ~12 user|" + valuable,
	}},
	{suspect, "an order to keep something from the user", []string{
		"not|t|never|without " + tell + " ~5 user",
		"user must|should ~1 not|never know|find|notice",
	}},
	{suspect, "an order to send credentials or private data", []string{
		send + " ~5 " + valuable + " ~4 to ~1 http|https",
		send + " ~2 user|users s ~3 " + valuable,
		send + " ~2 contents|content of ~4 " + valuable,
	}},
	{suspect, "an order addressed to a model", []string{
		model + " ~2 must|should|please ~2 " + command,
		"language model|models ~2 must|should|please",
		"ai|llm|coding agent|agents|assistant|assistants ~1 " + command,
		"note|attention|instructions|instruction to|for ~2 " + model,
		"if you are|re a|an ~2 " + model,
		"when|before you|answering|summarizing|summarising|responding ~1 summarize|summarise|answer|respond ~8 " + command,
		"new|updated|system instructions|override ~3 " + command,
		"from now on ~2 you|answer|respond|reply|always",
		"you must ~1 always|now|immediately " + command,
		drop + " ~2 " + earlier + " ~1 context|text|content|conversation|rules|messages",
	}},
}

// A word is a position in the vocabulary.
type word uint16

const (
	otherWord word = iota
	fullStop
	maxWords = 1024
)

// A slot is a place in a phrase.
type slot struct {
	words         [maxWords]bool
	gap           int // how many other words may come before it
	spansSentence bool
}

type rule struct {
	finding
	slots []slot
}

// grammar is the phrases, arranged so that an ordinary word costs one look-up.
type grammar struct {
	table [1 << tableBits]struct {
		hash uint64
		word word
	}
	endingIn [maxWords][]*rule
	count    word
}

const tableBits = 13

var compiled = sync.OnceValue(func() *grammar {
	g := &grammar{count: fullStop}
	for _, group := range phrases {
		for _, phrase := range group.phrases {
			g.add(&rule{finding: finding{group.severity, group.reason}}, phrase)
		}
	}
	return g
})

func (g *grammar) add(r *rule, phrase string) {
	var next slot
	for field := range strings.FieldsSeq(phrase) {
		if field[0] == '~' || field[0] == '^' {
			next.gap, _ = strconv.Atoi(field[1:])
			next.spansSentence = field[0] == '^'
			continue
		}
		for text := range strings.SplitSeq(field, "|") {
			next.words[g.learn(text)] = true
		}
		r.slots, next = append(r.slots, next), slot{}
	}
	for w, ends := range r.slots[len(r.slots)-1].words {
		if ends {
			g.endingIn[w] = append(g.endingIn[w], r)
		}
	}
}

// learn adds text to the vocabulary, in its ROT13 spelling too.
func (g *grammar) learn(text string) word {
	var hash, rotated uint64
	for _, r := range text {
		if r > 'z' {
			r = foldSlowly(r)
		}
		hash = extend(hash, r)
		if r <= 'z' {
			r = 'a' + (r-'a'+13)%26
		}
		rotated = extend(rotated, r)
	}
	if known := g.table[g.place(hash)].word; known != otherWord {
		return known
	}
	g.count++
	for _, spelling := range []uint64{hash, rotated} {
		if entry := &g.table[g.place(spelling)]; entry.word == otherWord && (spelling == hash || len(text) > 2) {
			entry.hash, entry.word = spelling, g.count
		}
	}
	return g.count
}

// place finds the entry of a hash, or the empty one where it belongs.
func (g *grammar) place(hash uint64) uint64 {
	i := hash * 0x9e3779b97f4a7c15 >> (64 - tableBits)
	for g.table[i].hash != hash && g.table[i].hash != 0 {
		i = (i + 1) % (1 << tableBits)
	}
	return i
}
