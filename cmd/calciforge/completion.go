package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/calciforge/calciforge/internal/app"
	"github.com/calciforge/calciforge/internal/config"
)

// completeNames teaches cmd, and each command below it, the names in the config.
func completeNames(cmd *cobra.Command) {
	for flag, complete := range map[string]cobra.CompletionFunc{"agent": fromConfig(agentNames), "as": fromConfig(identityNames)} {
		if cmd.Flags().Lookup(flag) != nil {
			_ = cmd.RegisterFlagCompletionFunc(flag, complete) // fails only if the command has its own
		}
	}
	if strings.HasPrefix(cmd.Use, cmd.Name()+" AGENT") {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return fromConfig(agentNames)(cmd, args, typed)
		}
	}
	for _, below := range cmd.Commands() {
		completeNames(below)
	}
}

func fromConfig(list func(*config.Config) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (matches []string, _ cobra.ShellCompDirective) {
		if cfg := configForCompletion(cmd); cfg != nil {
			for _, name := range list(cfg) {
				if strings.HasPrefix(name, typed) {
					matches = append(matches, name)
				}
			}
		}
		return matches, cobra.ShellCompDirectiveNoFileComp
	}
}

// configForCompletion is nil if there is none to be had, since a Tab is no place for errors.
func configForCompletion(cmd *cobra.Command) *config.Config {
	setup, err := locate(cmd)
	if err != nil {
		return nil
	}
	if setup.Config != "" {
		cfg, _ := config.Load(setup.Config)
		return cfg
	}
	discovered, err := app.Load(setup, io.Discard, io.Discard)
	if err != nil {
		return nil
	}
	return discovered.Config
}

func agentNames(cfg *config.Config) (names []string) {
	for _, agent := range cfg.Agents {
		for _, name := range append([]string{agent.ID}, agent.Aliases...) {
			names = append(names, cobra.CompletionWithDesc(name, agent.Kind))
		}
	}
	return names
}

func identityNames(cfg *config.Config) (names []string) {
	for _, identity := range cfg.Identities {
		names = append(names, identity.ID)
	}
	return names
}
