package router

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/artifacts"
	"github.com/calciforge/calciforge/channels"
	"github.com/calciforge/calciforge/sessions"
)

// fetchTimeout bounds a turn's downloads, which do not count as the agent's time.
const fetchTimeout = 15 * time.Minute

// fetchFiles downloads the turn's files into its workspace, where they stay, and turns voice
// notes into text. It runs in the turn's own lane, so that a slow download holds up nobody else.
func (r *run) fetchFiles(ctx context.Context, workspace string, events *events) error {
	defer events.clock.pause()()
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	dir := artifacts.In(workspace, filepath.Join("inbox", r.turn.UUID[:13]), artifacts.TurnLimits)
	turn := r.turn
	for i, remote := range turn.Remote {
		file, err := r.fetch(ctx, dir, remote)
		if err != nil {
			return fetchFailure(artifacts.SafeName(remote.Name, remote.MIME, i+1), errors.Join(err, dir.Discard()))
		}
		if remote.Voice && r.cast().Gateway.CanTranscribe() {
			words, err := r.transcribe(ctx, file)
			if err == nil {
				turn.Prompt = strings.TrimSpace(turn.Prompt + "\n\n" + r.clean(words))
				continue
			}
			r.log.Warn("transcribing a voice note", "turn", turn.ID, "error", err)
			events.Notice("The voice note could not be transcribed, so the agent gets it as a file.")
		}
		turn.Files = append(turn.Files, file)
	}
	turn.Remote = nil
	r.turn = turn
	return r.store.Do(func(tx *sessions.Tx) { tx.SaveTurn(turn) })
}

func (r *run) fetch(ctx context.Context, dir *artifacts.Run, remote channels.RemoteFile) (artifacts.File, error) {
	if remote.Size > artifacts.MaxFileSize {
		return artifacts.File{}, artifacts.ErrTooLarge
	}
	var fetcher channels.Fetcher
	if from, ok := r.cast().inboxes[r.turn.FileChannel]; ok {
		fetcher, _ = from.channel.Channel.(channels.Fetcher)
	}
	if fetcher == nil {
		return artifacts.File{}, artifacts.RefusedError("the channel that it came from is not running")
	}
	content, err := fetcher.Fetch(ctx, remote)
	if err != nil {
		return artifacts.File{}, err
	}
	defer content.Close()
	return dir.Add(remote.Name, remote.MIME, "", content)
}

// checkFiles guards a turn that runs again: an agent may since have removed one of its files, or
// put a link in its place that we would follow for it.
func checkFiles(workspace string, files []artifacts.File) error {
	for _, file := range files {
		content, err := os.OpenInRoot(workspace, strings.TrimPrefix(file.Path, workspace+string(filepath.Separator)))
		if err != nil {
			return fetchFailure(file.Name, artifacts.RefusedError("it is no longer in the workspace"))
		}
		content.Close()
	}
	return nil
}

func fetchFailure(name string, err error) error {
	reason := fileFault(err, "the download failed")
	return &adapters.Failure{Class: badFile, Sentence: fmt.Sprintf("Your message was not run, because %s could not be taken: %s.", name, reason), Cause: err}
}

// fileFault gives the cause of err without any path, or otherwise if that is not known.
func fileFault(err error, otherwise string) string {
	if refused, ok := errors.AsType[artifacts.RefusedError](err); ok {
		return strings.TrimSuffix(refused.Error(), ".")
	}
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		if errno, ok := errors.AsType[syscall.Errno](fault); ok {
			return "Calciforge's disk reported " + strconv.Quote(errno.Error())
		}
	}
	return otherwise
}

func (r *run) transcribe(ctx context.Context, file artifacts.File) (string, error) {
	audio, err := os.Open(file.Path)
	if err != nil {
		return "", err
	}
	defer audio.Close()
	words, err := r.cast().Gateway.Transcribe(ctx, file.Name, audio)
	if err == nil && strings.TrimSpace(words) == "" {
		err = errors.New("no words were heard")
	}
	return words, err
}

// collect adds the files that the agent left to its result.
func (r *run) collect(turn adapters.Turn, result adapters.Result) ending {
	files, err := r.host.Artifacts.Collect(context.Background(), turn.Workspace, turn.RelativeOutDir())
	result.Files = append(result.Files, files...)
	if err == nil {
		return answered(result)
	}
	r.log.Warn("collecting an agent's files", "turn", r.turn.ID, "error", err)
	e := failed(badFile, "Its files were not sent, because "+fileFault(err, "they could not be read")+". They stay in the workspace.")
	e.Result = answered(result).Result
	return e
}
