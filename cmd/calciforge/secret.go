package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/calciforge/calciforge/internal/config"
	"github.com/calciforge/calciforge/internal/secrets"
	"github.com/calciforge/calciforge/internal/textfile"
)

func secretCommand() *cobra.Command {
	var replace bool
	parent := &cobra.Command{Use: "secret", Short: "Keep secrets in the encrypted store, for {{secret:NAME}}"}
	add := func(use, short string, act func(store *secrets.Store, arg string) ([]string, error)) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " "))}
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			dirs, err := config.UserDirs()
			if err != nil {
				return err
			}
			lines, err := act(secrets.NewStore(dirs.Home), strings.Join(args, ""))
			if _, exists := errors.AsType[secrets.ExistsError](err); exists {
				return fmt.Errorf("%w with another value, so nothing was changed: add --replace", err)
			} else if err == nil && len(lines) > 0 {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(lines, "\n"))
			}
			return err
		}
		parent.AddCommand(cmd)
		return cmd
	}
	set := add("set NAME", "Store a value, read from stdin or a hidden prompt", func(store *secrets.Store, name string) ([]string, error) {
		if err := secrets.CheckName(name); err != nil {
			return nil, err
		}
		value, err := readValue(name)
		if err != nil {
			return nil, err
		}
		return nil, store.Set(map[string]string{name: strings.TrimSpace(value)}, replace)
	})
	load := add("import FILE|-", "Store each NAME=value line of a .env file, and print the names", func(store *secrets.Store, path string) ([]string, error) {
		if path == "-" {
			path = "/dev/stdin"
		}
		text, err := textfile.Read(path)
		if err != nil {
			return nil, err
		}
		values, err := secrets.ParseDotenv(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return slices.Sorted(maps.Keys(values)), store.Set(values, replace)
	})
	for _, cmd := range []*cobra.Command{set, load} {
		cmd.Flags().BoolVar(&replace, "replace", false, "replace a value that is already stored")
	}
	add("list", "Print the stored names", func(store *secrets.Store, _ string) ([]string, error) { return store.Names() })
	add("rm NAME", "Delete a secret", func(store *secrets.Store, name string) ([]string, error) { return nil, store.Remove(name) })
	add("ref NAME", "Print what stands for a secret in the config", func(_ *secrets.Store, name string) ([]string, error) {
		return []string{"{{secret:" + name + "}}"}, secrets.CheckName(name)
	})
	return parent
}

func readValue(name string) (string, error) {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		value, err := io.ReadAll(io.LimitReader(textfile.Decode(os.Stdin), 2*secrets.MaxValueSize))
		return string(value), err
	}
	fmt.Fprintf(os.Stderr, "Value of %s (not shown): ", name)
	defer fmt.Fprintln(os.Stderr)
	value, err := term.ReadPassword(int(os.Stdin.Fd()))
	return string(value), err
}
