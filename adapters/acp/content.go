package acp

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/artifacts"
)

const errOutside artifacts.RefusedError = "it is not a file in the agent's workspace"

func promptBlocks(turn adapters.Turn, offers sdk.PromptCapabilities) ([]sdk.ContentBlock, error) {
	text, native := local.Prompt(turn, func(file artifacts.File) bool { return offers.Image && file.IsImage() })
	// Agents take a leading slash, even after spaces, as their own command, such as /logout.
	if strings.HasPrefix(strings.TrimLeftFunc(text, isInvisible), "/") {
		text = "Message: " + text
	}
	var blocks []sdk.ContentBlock
	if text != "" || native == nil {
		blocks = append(blocks, sdk.TextBlock(text))
	}
	for _, file := range native {
		source, err := openInside(turn.Workspace, file.Path)
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(io.LimitReader(source, artifacts.MaxFileSize))
		if err = errors.Join(err, source.Close()); err != nil {
			return nil, err
		}
		blocks = append(blocks, sdk.ImageBlock(base64.StdEncoding.EncodeToString(data), file.MIME))
	}
	return blocks, nil
}

func isInvisible(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }

// openInside opens a regular file that no link leads out of the workspace.
func openInside(workspace, path string) (*os.File, error) {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(relative(workspace, path), os.O_RDONLY|syscall.O_NONBLOCK, 0) // a named pipe must not block
	if err != nil {
		return nil, errors.Join(errOutside, err)
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(errOutside, file.Close())
	}
	return file, nil
}

// outgoing holds a reply's files until the turn ends, since storing them would hold up the
// process's other sessions.
type outgoing struct {
	files   []outFile
	size    int64
	dropped bool
}

type outFile struct {
	name, mediaType string
	content         io.Reader
	path            string // in place of content
}

// add takes a block that is not text, and returns any text that should stand for it.
func (o *outgoing) add(block gjson.Result) (text string) {
	if resource := block.Get("resource"); resource.Exists() {
		block = resource
	}
	uri, err := url.Parse(block.Get("uri").Str)
	if err != nil {
		uri = &url.URL{}
	}
	file := outFile{name: cmp.Or(block.Get("name").Str, uri.Path), mediaType: block.Get("mimeType").Str}
	switch encoded := cmp.Or(block.Get("data").Str, block.Get("blob").Str); {
	case encoded != "":
		file.content = base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded))
	case block.Get("text").Exists():
		file.content = strings.NewReader(block.Get("text").Str)
	case uri.Scheme == "file" || uri.Scheme == "" && uri.Path != "":
		file.path = uri.Path
	case uri.Scheme == "http" || uri.Scheme == "https":
		return "\n" + uri.String() + "\n"
	default:
		return ""
	}
	if o.size += int64(len(block.Raw)) * 3 / 4; len(o.files) == artifacts.TurnLimits.Files || o.size > artifacts.TurnLimits.Total {
		o.dropped = true
	} else {
		o.files = append(o.files, file)
	}
	return ""
}

// store adds the files to result, with a note for each that cannot be sent.
func (o *outgoing) store(ctx context.Context, host *adapters.Host, turn adapters.Turn, result *adapters.Result) {
	if o.dropped {
		result.Notes = append(result.Notes, "Some files were not sent: there are too many, or they are too large.")
	}
	// The router sends what is in OutDir.
	files := slices.DeleteFunc(o.files, func(file outFile) bool {
		return turn.OutDir != "" && strings.HasPrefix(filepath.Clean(file.path), turn.OutDir+"/")
	})
	if len(files) == 0 {
		return
	}
	run, runErr := host.Artifacts.NewRun(ctx, artifacts.TurnLimits)
	for i, file := range files {
		stored, err := artifacts.File{}, runErr
		if err == nil {
			stored, err = file.store(run, turn.Workspace)
		}
		if err == nil {
			result.Files = append(result.Files, stored)
			continue
		}
		host.Log.Warn("an agent's file was not sent", "error", err)
		reason, _ := errors.AsType[artifacts.RefusedError](err)
		name := artifacts.SafeName(file.name, file.mediaType, i+1)
		result.Notes = append(result.Notes, name+" was not sent: "+cmp.Or(string(reason), "it is damaged, or could not be stored")+".")
	}
}

func (f outFile) store(run *artifacts.Run, workspace string) (artifacts.File, error) {
	if f.path != "" {
		source, err := openInside(workspace, f.path)
		if err != nil {
			return artifacts.File{}, err
		}
		defer source.Close()
		f.content = source
	}
	return run.Add(f.name, f.mediaType, "", f.content)
}
