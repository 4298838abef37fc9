package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"

	"github.com/calciforge/calciforge/gateway/callers"
	"github.com/calciforge/calciforge/gateway/hook"
	"github.com/calciforge/calciforge/gateway/models"
	"github.com/calciforge/calciforge/gateway/payload"
	"github.com/calciforge/calciforge/gateway/upstream"
	"github.com/calciforge/calciforge/gateway/usage"
	"github.com/calciforge/calciforge/gateway/wire"
	"github.com/calciforge/calciforge/internal/config"
)

const filterTimeout = 30 * time.Second

type voiceTable struct {
	STT   *voiceServiceTable `toml:"stt"`
	TTS   *voiceServiceTable `toml:"tts"`
	Hooks struct {
		// Each is a program that filters a request's body from its input to its output.
		AudioIn string `toml:"on_audio_in"`
		TextOut string `toml:"on_text_out"`
	} `toml:"hooks"`
}

type voiceServiceTable struct {
	*config.Table
	URL            string            `toml:"url"`             // with or without its /v1
	Key            config.Credential `toml:"api_key"`         // default none
	TimeoutSeconds int               `toml:"timeout_seconds"` // its longest silence; default 60
	Model          string            `toml:"model"`           // what transcribes voice notes; default "whisper-1"
}

// voiceService is a speech-to-text or text-to-speech service.
type voiceService struct {
	*Gateway
	provider     *upstream.Provider
	path, filter string
	model        string
}

func (g *Gateway) newVoiceService(id, path string, t *voiceServiceTable, filter string) *voiceService {
	if t == nil {
		return nil
	}
	base := upstream.BaseURL(t.Table, "url", t.URL)
	base.Path = strings.TrimSuffix(base.Path, "/v1") + "/v1"
	provider := g.routes.Endpoint(id, base, t.Key, upstream.Seconds(t.Table, t.TimeoutSeconds, time.Minute))
	return &voiceService{g, provider, path, config.ExpandHome(filter), cmp.Or(t.Model, openai.Whisper1)}
}

// send filters body and posts it.
func (v *voiceService) send(ctx context.Context, caller, model string, header http.Header, body *payload.Buffer) (*http.Response, error) {
	if v.filter != "" {
		filtered, err := hook.Run(ctx, filterTimeout, v.hooks.Spec(v.filter, nil), body.Bytes)
		if err == nil && len(filtered) > 0 {
			body = payload.Hold(filtered)
		} else {
			v.log.Warn("a voice hook failed or wrote nothing, so the request goes as it was", "hook", v.filter, "error", err)
		}
	}
	a := usage.Attempt{Key: usage.Key{Caller: caller, Model: model, Provider: v.provider.ID}, Began: time.Now()}
	response, err := v.provider.Do(ctx, upstream.Call{
		Method: http.MethodPost, Path: v.path, Header: upstream.RequestHeaders(header, header.Get("Content-Type")), Body: body.Whole(),
	})
	a.Failed = err != nil || response.StatusCode >= http.StatusMultipleChoices
	v.meter.Record(a)
	return response, err
}

func (g *Gateway) relayVoice(id string, v *voiceService) action {
	return func(w http.ResponseWriter, r *http.Request, caller *callers.Caller) *wire.Error {
		if v == nil {
			wire.WriteJSON(w, http.StatusNotImplemented, object{"error": "no service is configured: add [proxy.voice." + id + "]"})
			return nil
		}
		if err := caller.AdmitRequest(); err != nil {
			return err
		}
		body, refusal := g.readBody(w, r)
		if refusal != nil {
			return refusal
		}
		defer body.Release()
		model, err := voiceModel(r.Header.Get("Content-Type"), body)
		if caller.Restricted() && err != nil {
			return wire.Errorf(http.StatusBadRequest, "bad_request", "%v", err)
		}
		if refusal := caller.May(&models.Resolver{}, model); refusal != nil {
			return refusal
		}
		v.relay(w, r, caller.ID, cmp.Or(model, id), body)
		return nil
	}
}

func (v *voiceService) relay(w http.ResponseWriter, r *http.Request, caller, model string, body *payload.Buffer) {
	response, err := v.send(r.Context(), caller, model, r.Header, body)
	if err != nil {
		v.log.Warn("a voice service failed", "service", v.provider.ID, "error", err)
		wire.WriteJSON(w, http.StatusBadGateway, object{"error": "the voice service failed: " + broken("it could not be reached", err).cause})
		return
	}
	defer response.Body.Close()
	target := upstream.Target{Provider: v.provider, Model: model}
	if response.StatusCode >= http.StatusMultipleChoices {
		text, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal))
		if status := response.StatusCode; status/100 == 4 {
			v.writeWhole(w, target, response, text)
		} else {
			message, _ := wire.ErrorIn(text)
			wire.WriteJSON(w, http.StatusBadGateway, object{"error": v.masker.Hide("the voice service failed: " + answered(status, message))})
		}
		return
	}
	beginAnswer(w, target, response)
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(flushingWriter{w}, response.Body); err != nil {
		panic(http.ErrAbortHandler) // audio that was cut short must not look whole
	}
}

// flushingWriter lets speech play while it is still being made.
type flushingWriter struct{ w http.ResponseWriter }

func (f flushingWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	return n, errors.Join(err, http.NewResponseController(f.w).Flush())
}

// voiceModel finds the one model that a form or a JSON body names.
func voiceModel(contentType string, body *payload.Buffer) (model string, err error) {
	if kind, params, _ := mime.ParseMediaType(contentType); kind == "multipart/form-data" {
		model, err = formModel(multipart.NewReader(bytes.NewReader(body.Bytes), params["boundary"]))
	} else if request, parseErr := payload.Parse(body); parseErr == nil {
		model = request.Text("model")
	}
	if err != nil || !models.ValidName(model) {
		return "", errors.New("the request must name exactly one model")
	}
	return model, nil
}

func formModel(form *multipart.Reader) (string, error) {
	var names []string
	for {
		part, err := form.NextRawPart()
		if err != nil {
			if errors.Is(err, io.EOF) && len(names) == 1 {
				return names[0], nil
			}
			return "", err
		}
		if strings.EqualFold(part.FormName(), "model") {
			name, _ := io.ReadAll(io.LimitReader(part, models.MaxName+1))
			names = append(names, string(name))
		}
	}
}

// CanTranscribe reports whether a speech-to-text service is configured.
func (g *Gateway) CanTranscribe() bool { return g.stt != nil }

// Transcribe turns a voice note into text. Its errors are fit for chat.
func (g *Gateway) Transcribe(ctx context.Context, fileName string, audio io.Reader) (string, error) {
	if g.stt == nil {
		return "", errors.New("no speech-to-text service is configured: add [proxy.voice.stt]")
	}
	settings := openai.DefaultConfig("")
	settings.HTTPClient = g.stt
	result, err := openai.NewClientWithConfig(settings).CreateTranscription(ctx, openai.AudioRequest{
		Model: g.stt.model, FilePath: fileName, Reader: io.LimitReader(audio, g.settings.MaxBodyMB<<20),
	})
	if err == nil {
		return strings.TrimSpace(result.Text), nil
	}
	g.log.Warn("a voice note was not transcribed", "error", err)
	cause := broken("it gave no transcript", err).cause
	if refusal, ok := errors.AsType[*openai.APIError](err); ok {
		cause = g.masker.Hide(answered(refusal.HTTPStatusCode, refusal.Message))
	}
	return "", fmt.Errorf("the speech-to-text service failed: %s", cause)
}

// Do takes the place of go-openai's HTTP client, so that a voice note goes the way of any audio.
func (v *voiceService) Do(r *http.Request) (*http.Response, error) {
	body, err := payload.Read(r.Body, r.ContentLength, v.settings.MaxBodyMB<<20)
	if err != nil {
		return nil, err
	}
	defer body.Release()
	return v.send(r.Context(), "(voice notes)", v.model, r.Header, body)
}
