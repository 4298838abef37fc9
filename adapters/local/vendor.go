package local

// Vendor is what we know of a maker's programs. The zero value is an unknown program.
type Vendor struct {
	Command   string   // the default command
	Variables []string // passed on from our environment; a final * matches any ending
	LoginArgs []string

	// Its settings, login and history are in the directory that HomeVariable names, else in
	// Home. Home and Files start from the user's home directory.
	HomeVariable, Home string
	Files              []string

	TempVariable string // what it reads in place of TMPDIR
}

// The vendors whose programs we know, whichever adapter drives them.
var (
	Codex = Vendor{
		Command: "codex", Variables: []string{"CODEX_*", "OPENAI_*", "AZURE_OPENAI_*"}, LoginArgs: []string{"login"},
		HomeVariable: "CODEX_HOME", Home: ".codex",
	}
	Claude = Vendor{
		Command: "claude", LoginArgs: []string{"auth", "login"},
		Variables:    []string{"ANTHROPIC_*", "CLAUDE_*", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER"},
		HomeVariable: "CLAUDE_CONFIG_DIR", Home: ".claude", Files: []string{".claude.json"},
		TempVariable: "CLAUDE_CODE_TMPDIR",
	}
	Kimi = Vendor{
		Command: "kimi", Variables: []string{"KIMI_*", "MOONSHOT_*"}, LoginArgs: []string{"login"},
		HomeVariable: "KIMI_CODE_HOME", Home: ".kimi-code", Files: []string{".kimi"},
	}

	vendors = []Vendor{Codex, Claude, Kimi}
)

var commonVariables = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_*", "TZ", "TMPDIR", "TMP", "TEMP",
	"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_DIRS", "XDG_DATA_DIRS",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "DO_NOT_TRACK",
}
