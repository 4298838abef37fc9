// Command calciforge lets people use their AI agents from any chat.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/chatui"
)

// version is set by release builds.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP)
	err := rootCommand().ExecuteContext(ctx)
	stop()
	if err == nil {
		return
	}
	if exit, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(exit))
	}
	if !errors.Is(err, chatui.ErrUnanswered) {
		fmt.Fprintln(os.Stderr, "calciforge:", err)
	}
	os.Exit(1)
}

// exitStatus passes on the status of a program that has said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func rootCommand() *cobra.Command {
	root := serveCommand()
	root.Use, root.Short = "calciforge", "Use your AI agents from any chat"
	root.Long = root.Short + ".\n\nWith no command, calciforge runs the daemon, as `calciforge serve` does."
	root.Version, root.SilenceUsage, root.SilenceErrors, root.Args = currentVersion(), true, true, nil
	root.PersistentFlags().StringP("config", "c", "", "the config file (default: the first on the search path)")
	root.AddCommand(
		serveCommand(),
		chatCommand(),
		askCommand(),
		initCommand(),
		doctorCommand(),
		egressCommand(),
		backupCommand(),
		restoreCommand(),
		sendCommand(),
		statusCommand(),
		loginCommand(),
		secretCommand(),
		workerCommand(),
		installCommand(),
		uninstallCommand(),
		serviceCommand(),
		usageCommand(),
		openclawCommand(),
	)
	completeNames(root)
	return root
}

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// locate finds the config and state that the command line means.
func locate(cmd *cobra.Command) (app.Setup, error) {
	return app.Locate(cmd.Flag("config").Value.String(), currentVersion())
}

// load builds the app from its config file, which must exist.
func load(cmd *cobra.Command, logs io.Writer) (*app.App, error) {
	setup, err := locate(cmd)
	if err == nil {
		err = setup.RequireConfig()
	}
	if err != nil {
		return nil, err
	}
	setup.ProxyOnly, _ = cmd.Flags().GetBool("proxy-only") // only the daemon has the flag
	return app.Load(setup, cmd.ErrOrStderr(), logs)
}
