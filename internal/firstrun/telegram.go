package firstrun

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/calciforge/calciforge/channels/telegram"
	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/statelock"
	"github.com/calciforge/calciforge/internal/textfile"
)

const (
	codeLength   = 8 // 40 bits
	codeLifetime = 10 * time.Minute
)

func (p *plan) connectTelegram(ctx context.Context, d *dialogue, options Options, dirs config.Dirs) error {
	p.TelegramURL, p.TelegramID = options.TelegramURL, options.TelegramID
	if _, err := strconv.ParseUint(p.TelegramID, 10, 63); p.TelegramID != "" && err != nil {
		return fmt.Errorf("--telegram-id must be a number, not %q: leave it out, and a one-time code finds it", p.TelegramID)
	}
	token, err := readToken(options.TokenFile)
	if err != nil {
		return fmt.Errorf("--telegram-token-file: %w", err)
	}
	var bot *telegram.Bot
	err = d.ask(ctx, question{
		text: "For Telegram, send /newbot to @BotFather, and paste the token:", flag: "--telegram-token-file", given: token, secret: true,
		take: func(answer string) (err error) {
			if p.token = answer; answer != "" {
				bot, err = p.meet(ctx)
			}
			return err
		},
	})
	switch {
	case err != nil:
		return err
	case p.token == "" && p.TelegramID != "":
		return errors.New("--telegram-id needs a bot: add --telegram-token-file")
	case p.token == "":
		return nil
	}
	if d.say("The token is that of @%s.", bot.Name); p.TelegramID == "" {
		p.TelegramID, err = learnOwner(ctx, d, bot, dirs)
	}
	return err
}

func readToken(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	token, err := textfile.Read(config.ExpandHome(path))
	if token = strings.TrimSpace(token); err == nil && token == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return token, err
}

func (p *plan) meet(ctx context.Context) (*telegram.Bot, error) {
	text := "[[channels]]\nkind = \"telegram\"\nenabled = true\nbot_token = " + quote(p.token)
	if p.TelegramURL != "" {
		text += "\napi_url = " + quote(p.TelegramURL)
	}
	cfg, err := config.Parse("", text)
	if err != nil {
		return nil, errors.New("the token holds characters that no token has") // the error would show it
	}
	return telegram.Meet(ctx, cfg.Channels[0])
}

func learnOwner(ctx context.Context, d *dialogue, bot *telegram.Bot, dirs config.Dirs) (string, error) {
	if _, err := os.Stat(dirs.State()); err == nil {
		lock, err := statelock.ForTerminal(dirs.State())
		if lock == nil {
			return "", errors.Join(err, errors.New("calciforge is running, and waiting for a code could take its messages: stop it, or pass --telegram-id"))
		}
		defer func() { _ = lock.Release() }() // it ends with the process anyway
	}
	code := rand.Text()[:codeLength]
	d.say("To show which account is yours, send %s to @%s, or open https://t.me/%[2]s?start=%[1]s", code, bot.Name)
	waiting, cancel := context.WithTimeout(ctx, codeLifetime)
	defer cancel()
	id, err := bot.AwaitCode(waiting, code)
	switch {
	case err == nil:
		d.say("Your Telegram id is %s.", id)
	case ctx.Err() != nil:
		err = errInterrupted
	case waiting.Err() != nil:
		err = errors.New("the code did not come within ten minutes: run this again, or pass --telegram-id")
	}
	return id, err
}
