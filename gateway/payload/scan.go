package payload

import "bytes"

// These functions find where JSON values end without looking inside strings, which hold nearly
// all of a request's bytes. Each takes the index of a value's first byte and returns the index
// after its last, or -1 if the data ends first. Whether a value is valid is the provider's to say.
// gjson is as quick, but guesses its way past broken JSON, where an access list must not.

func endOfValue(data []byte, i int) int {
	if i >= len(data) {
		return -1
	}
	switch data[i] {
	case '"':
		return endOfString(data, i)
	case '{', '[':
		return endOfContainer(data, i)
	}
	if n := bytes.IndexAny(data[i:], ",}] \t\r\n\"{["); n > 0 {
		return i + n
	}
	return -1
}

func endOfString(data []byte, i int) int {
	for {
		n := bytes.IndexByte(data[i+1:], '"')
		if n < 0 {
			return -1
		}
		i += n + 1
		before := i - 1
		for data[before] == '\\' {
			before--
		}
		if (i-before)%2 == 1 { // an even number of backslashes escape only each other
			return i + 1
		}
	}
}

func endOfContainer(data []byte, i int) int {
	for depth := 0; i >= 0 && i < len(data); {
		switch data[i] {
		case '"':
			i = endOfString(data, i)
			continue
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
		i++
	}
	return -1
}

func skipSpace(data []byte, i int) int {
	for i < len(data) && (data[i] == ' ' || data[i] == '\n' || data[i] == '\t' || data[i] == '\r') {
		i++
	}
	return i
}

func isAt(data []byte, i int, c byte) bool { return i < len(data) && data[i] == c }
