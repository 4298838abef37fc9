package chatui

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/channels/terminal"
	"github.com/calciforge/calciforge/internal/textfile"
)

// Compose makes a message from the command line. The text "-" stands for stdin.
func Compose(text string, attached []string, stdin io.Reader) (message terminal.Message, err error) {
	if text == "-" {
		piped, err := io.ReadAll(io.LimitReader(textfile.Decode(stdin), channels.MaxTextSize+3))
		if err != nil {
			return message, err
		}
		if text = string(piped); len(text) <= channels.MaxTextSize+2 {
			text = strings.TrimRight(text, "\r\n")
		}
	}
	if message.Text = text; strings.TrimSpace(text) == "" && len(attached) == 0 {
		return message, errors.New("there is no message: give the text, or - and pipe it in")
	}
	for _, path := range attached {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return message, fmt.Errorf("cannot attach: %w", err)
		case !info.Mode().IsRegular():
			return message, fmt.Errorf("cannot attach %s: it is not an ordinary file", path)
		case info.Size() > artifacts.MaxFileSize:
			return message, fmt.Errorf("cannot attach %s: %w", path, artifacts.ErrTooLarge)
		}
		if path, err = filepath.Abs(path); err != nil {
			return message, err
		}
		message.Files = append(message.Files, path)
	}
	return message, nil
}

// opening turns the flags of `chat` into the command that a person would type, or "".
func opening(target channels.Target) string {
	switch {
	case target.Dir != "":
		return "!cd " + target.Dir
	case target.Agent != "":
		return "!switch " + target.Agent + " " + target.Session
	case target.Session != "":
		return "!new " + target.Session
	}
	return ""
}
