package lifecycle

import (
	"errors"
	"fmt"
	"strings"
)

// The causes that callers tell apart, beside engine.ErrNoEngine and image.ErrNoBinary.
var (
	ErrAbsent      = errors.New("the container is not running: `calciforge openclaw up` starts it")
	ErrNameTaken   = errors.New("a container of this name belongs to someone else")
	ErrVolumeTaken = errors.New("a volume of this name holds someone else's data")
	ErrPortInUse   = errors.New("the container's port is in use: stop what holds it, or change the agent's port")
	ErrDiskFull    = errors.New("the disk is full: make room on it")
	ErrNoImage     = errors.New("the image could not be made")
	ErrNoModel     = errors.New("OpenClaw has no model: set the agent's model")
	ErrNoMemory    = errors.New("OpenClaw ran out of memory: raise the agent's memory_mb")
)

// explain puts the cause before an error whose text comes from the engine or the container.
func explain(err error) error {
	if err == nil {
		return nil
	}
	text := strings.ToLower(err.Error())
	for cause, signs := range map[error][]string{
		ErrDiskFull:  {"no space left", "enospc", "disk is full", "disk quota exceeded"},
		ErrPortInUse: {"address already in use", "port is already allocated"},
	} {
		for _, sign := range signs {
			if strings.Contains(text, sign) {
				return fmt.Errorf("%w\n%w", cause, err)
			}
		}
	}
	return err
}
