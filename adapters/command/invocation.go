package command

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/calciforge/calciforge/adapters"
	"github.com/calciforge/calciforge/adapters/local"
	"github.com/calciforge/calciforge/internal/process"
)

const (
	messagePlaceholder = "{message}"
	stdinHint          = "Read the task from standard input."

	// Linux refuses one argument or variable of 128 KiB.
	maxArgumentSize = 127 << 10
)

// invocation fills in the placeholders, each once, so that none is found in a person's text.
func (a *agent) invocation(turn adapters.Turn) (spec process.Spec, stdin string, err error) {
	if strings.HasPrefix(turn.Model, "-") {
		return spec, "", refusal("A model's name cannot begin with a dash.")
	}
	stdin, _ = local.Prompt(turn, nil)
	message, session := stdinHint, a.program.SessionName(turn)
	if a.inArgs {
		message, stdin = stdin, ""
	}
	values := []string{"{model}", turn.Model, "{session}", session, "{session_uuid}", session, "{artifact_dir}", turn.OutDir}
	inEnv, inArgs := strings.NewReplacer(values...), strings.NewReplacer(append(values, messagePlaceholder, message)...)

	if spec, err = a.program.Spec(turn, slices.Clone(a.program.Args)); err != nil {
		return spec, "", err
	}
	for name := range a.program.Env {
		if value := local.Getenv(spec, name); strings.Contains(value, "{") {
			spec.Env = append(spec.Env, name+"="+inEnv.Replace(value))
		}
	}
	if turn.Model != "" {
		spec.Env = append(spec.Env, "CALCIFORGE_MODEL="+turn.Model, "CALCIFORGE_MODEL_OVERRIDE="+turn.Model)
	}
	if session != "" {
		spec.Env = append(spec.Env, "CALCIFORGE_SESSION="+session, "CALCIFORGE_SESSION_UUID="+session)
	}
	if at := scriptIndex(spec); at >= 0 {
		if strings.Contains(spec.Args[at], messagePlaceholder) {
			spec.Env = append(spec.Env, "CALCIFORGE_MESSAGE="+notAnOption(message))
		}
		spec.Args[at] = withVariables(spec.Args[at])
	}
	for i, template := range spec.Args {
		if spec.Args[i] = inArgs.Replace(template); !strings.HasPrefix(template, "-") {
			spec.Args[i] = notAnOption(spec.Args[i])
		}
	}
	return spec, stdin, a.check(spec, stdin)
}

func notAnOption(text string) string {
	if strings.HasPrefix(text, "-") {
		return " " + text
	}
	return text
}

func (a *agent) check(spec process.Spec, stdin string) error {
	for _, value := range slices.Concat(spec.Args, spec.Env) {
		if len(value) > maxArgumentSize {
			return refusal(fmt.Sprintf("It takes messages of up to %d KiB. Send less, or attach a file.", maxArgumentSize>>10))
		}
		if strings.ContainsRune(value, 0) {
			return refusal("It cannot take a message that holds a NUL character. Attach it as a file.")
		}
	}
	if a.PTY && strings.ContainsFunc(stdin, isTerminalKey) {
		return refusal("It cannot take a message that holds control characters. Attach it as a file.")
	}
	return nil
}

var (
	shells     = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}
	scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	// A person chooses these values, so a shell must never parse them.
	shellVariables = map[string]string{messagePlaceholder: "${CALCIFORGE_MESSAGE}", "{model}": "${CALCIFORGE_MODEL-}"}
	shellToken     = regexp.MustCompile(`\{message\}|\{model\}|\\[\\"']|['"]`)
)

// scriptIndex finds the argument that is a script, as in sh -c SCRIPT, or returns -1.
func scriptIndex(spec process.Spec) int {
	flag := slices.IndexFunc(spec.Args, scriptFlag.MatchString)
	if !slices.Contains(shells, filepath.Base(spec.Command)) || flag < 0 || flag == len(spec.Args)-1 {
		return -1
	}
	return flag + 1
}

// withVariables turns the placeholders in a script into variables, each read as one word.
func withVariables(script string) string {
	open := "" // the quote that the script is within
	return shellToken.ReplaceAllStringFunc(script, func(token string) string {
		if variable, ok := shellVariables[token]; ok {
			if open == `"` {
				return variable
			}
			return open + `"` + variable + `"` + open
		}
		switch {
		case token == open, open == "'" && token == `\'`:
			open = ""
		case open == "" && len(token) == 1:
			open = token
		}
		return token
	})
}
