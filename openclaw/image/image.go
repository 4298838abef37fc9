// Package image holds the container's Dockerfile, and puts its build context together.
package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/calciforge/calciforge/internal/atomicfile"
)

// Repository is the name that built images share. Each one's tag is a digest of what went into it.
const Repository = "localhost/calciforge-openclaw"

//go:embed context
var embedded embed.FS

// elfMachines are the architectures, by their number in an ELF header.
var elfMachines = map[uint16]string{62: "amd64", 183: "arm64"}

// Options are an operator's choices for the image.
type Options struct {
	Args   map[string]string // the Dockerfile's ARGs
	Binary string            // calciforge for Linux; "" looks for one
}

// Context is all that a build needs.
type Context struct {
	Args   map[string]string
	binary string
}

// ErrNoBinary means that there is no calciforge that could run in the container.
var ErrNoBinary = errors.New("the image needs calciforge built for Linux")

// New finds a Linux binary for arch: the one in options, else this program, else one beside it.
func New(options Options, arch string) (*Context, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &Context{Args: map[string]string{"TARGETARCH": arch}} // only BuildKit sets that by itself
	maps.Copy(c.Args, options.Args)
	beside := filepath.Join(filepath.Dir(self), c.binaryName())
	for _, c.binary = range []string{cmp.Or(options.Binary, self), cmp.Or(options.Binary, beside)} {
		if linuxArch(c.binary) == arch {
			return c, nil
		}
	}
	return nil, fmt.Errorf("%w on %s, and %s is not that: put it there, or name it with the agent's binary key. "+
		"From the source: CGO_ENABLED=0 GOOS=linux GOARCH=%[2]s go build -o %[3]s ./cmd/calciforge", ErrNoBinary, arch, c.binary)
}

func (c *Context) binaryName() string { return "calciforge-linux-" + c.Args["TARGETARCH"] }

func linuxArch(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	var header [20]byte
	if _, err := io.ReadFull(file, header[:]); err != nil || string(header[:4]) != "\x7fELF" {
		return ""
	}
	return elfMachines[binary.LittleEndian.Uint16(header[18:])]
}

// each visits the context's files.
func (c *Context) each(visit func(name string, size int64, content io.Reader) error) error {
	one := func(name string, file fs.File, err error) error {
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		return visit(name, info.Size(), file)
	}
	entries, _ := embedded.ReadDir("context") // it is embedded
	for _, entry := range entries {
		file, err := embedded.Open("context/" + entry.Name())
		if err := one(entry.Name(), file, err); err != nil {
			return err
		}
	}
	file, err := os.Open(c.binary)
	return one(c.binaryName(), file, err)
}

// Archive writes the context as a tar archive, which is the same for the same files.
func (c *Context) Archive(out io.Writer) error {
	archive := tar.NewWriter(out)
	err := c.each(func(name string, size int64, content io.Reader) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o755})
		if err == nil {
			_, err = io.Copy(archive, content)
		}
		return err
	})
	return errors.Join(err, archive.Close())
}

// Tag names the image that this context builds.
func (c *Context) Tag() (string, error) {
	digest := sha256.New()
	fmt.Fprintf(digest, "%q", c.Args)
	err := c.Archive(digest)
	return fmt.Sprintf("%s:%x", Repository, digest.Sum(nil)[:6]), err
}

// Write puts the context in dir, for `docker compose`. A compose.yaml that is there stays, since
// that is the file which people edit.
func (c *Context) Write(dir string) error {
	if other, err := os.ReadFile(filepath.Join(dir, "Dockerfile")); err == nil && !bytes.Contains(other, []byte("calciforge-linux-")) {
		return fmt.Errorf("%s holds another Dockerfile: choose a new folder", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return c.each(func(name string, _ int64, content io.Reader) error {
		path, mode := filepath.Join(dir, name), fs.FileMode(0o644)
		if _, err := os.Stat(path); err == nil && name == "compose.yaml" {
			return nil
		}
		if name == c.binaryName() {
			mode = 0o755
		}
		whole, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return atomicfile.Write(path, whole, mode)
	})
}
