version: "2"
run:
  build-tags: [real, goolm]
  allow-serial-runners: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, gocyclo, intrange, misspell, modernize, nolintlint, revive, rowserrcheck, unconvert, unparam, usestdlibvars]
  settings:
    gocyclo:
      min-complexity: 20
    depguard:
      rules:
        below-the-router:
          files: ["**/adapters/**", "**/channels/**", "**/sessions/**", "**/artifacts/**", "**/callback/**", "!$test"]
          deny:
            - pkg: github.com/calciforge/calciforge/router
              desc: imports run from the router down
        adapters:
          files: ["**/adapters/**", "!$test"]
          deny:
            - pkg: github.com/calciforge/calciforge/channels
              desc: adapters know nothing of chat services
            - pkg: github.com/calciforge/calciforge/sessions
              desc: adapters reach stored state through Events and Answers
        channels:
          files: ["**/channels/**", "!**/channels/delivery/**", "!$test"]
          deny:
            - pkg: github.com/calciforge/calciforge/adapters
              desc: channels only translate
            - pkg: github.com/calciforge/calciforge/sessions
              desc: channels reach stored state through Inbox
        router:
          files: ["**/router/**", "!$test"]
          deny:
            - pkg: github.com/calciforge/calciforge/adapters/
              desc: the router knows only the Agent interface
            - pkg: github.com/calciforge/calciforge/gateway
              desc: the router knows only its Models interface
        gateway:
          files: ["**/gateway/**", "!$test"]
          deny:
            - pkg: github.com/calciforge/calciforge/router
              desc: the gateway knows nothing of chat
            - pkg: github.com/calciforge/calciforge/channels
              desc: the gateway knows nothing of chat
            - pkg: github.com/calciforge/calciforge/adapters
              desc: the gateway knows nothing of chat
  exclusions:
    presets: [std-error-handling, common-false-positives]
formatters:
  enable: [gofmt]
